import { invalid, overlay, type Config } from './config.js';
import { banner } from './mount-units.js';
import { dataUrl } from './translate.js';

export interface Grub {
  users?: { name: string; passwordHash: string }[];
}

const path = '/boot/grub2/user.cfg';

/** Makes the users GRUB's superusers. */
export function withGrubUsers(config: Config, { users = [] }: Grub): Config {
  if (users.length === 0) return config;
  const { links = [], directories = [] } = config.storage ?? {};
  if ([...links, ...directories].some((entry) => entry.path === path))
    throw invalid('grub', `needs ${path} to be a file`);
  const commands = users.map(({ name, passwordHash }, index) => {
    // A hash in a block scalar ends in a line break, which does no harm there.
    if (/[\s"'$\\;|&<>{}#]/.test(name + passwordHash.trimEnd()))
      throw invalid(`grub.users[${index}]`, 'has a space or a sign that GRUB would read as part of a command');
    return `password_pbkdf2 ${name} ${passwordHash}\n`;
  });
  const script = `${banner}\n\nset superusers="${users.map(({ name }) => name).join(' ')}"\n${commands.join('')}`;
  const storage = {
    filesystems: [{ device: '/dev/disk/by-label/boot', format: 'ext4', path: '/boot' }],
    files: [{ path, append: [{ source: dataUrl(Buffer.from(script)) }] }],
  };
  return overlay({ storage }, config);
}

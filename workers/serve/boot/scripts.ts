import type { BootConfigSpec } from '../../../api/pxe/index.js';
import { Refusal } from './refusal.js';

/** iPXE fills this in from the machine's firmware. */
const uuid = '${uuid}';

export function chainScript(serviceUrl: string): string {
  return `#!ipxe\nchain --replace --autofree ${serviceUrl}/ipxe/${uuid}\n`;
}

export function bootScript({ kernelURL, initrdURL, squashfsURL }: BootConfigSpec, serviceUrl: string): string {
  const args = [
    'initrd=initrd',
    ...(squashfsURL ? ['gl.ovl=/:tmpfs', `gl.url=${word(squashfsURL, 'squashfsURL')}`, 'gl.live=1'] : []),
    `ip=any ignition.firstboot=1 ignition.config.url=${serviceUrl}/ignition/${uuid} ignition.platform.id=metal`,
    'console=ttyS0,115200 console=tty0 console=ttyAMA0 earlyprintk=ttyS0,115200 consoleblank=0',
  ];
  // Under UEFI the kernel opens the initrd by name, and iPXE would name it after the URL's path.
  const initrd = `initrd --name initrd ${word(initrdURL, 'initrdURL')}`;
  return ['#!ipxe', `kernel ${word(kernelURL, 'kernelURL')} ${args.join(' ')}`, initrd, 'boot', ''].join('\n');
}

/** A URL as one word that iPXE reads as neither an option, an operator nor a variable. */
function word(url: string | undefined, field: string): string {
  if (!url || !/^[\w/]/.test(url)) throw new Refusal(500, `The boot config's spec.${field} is not a URL`);
  return url.replace(/[^\w.~:/?@&=+,%[\]-]+/g, (text) =>
    Buffer.from(text).toString('hex').toUpperCase().replace(/../g, '%$&'),
  );
}

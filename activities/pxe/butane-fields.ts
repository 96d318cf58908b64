/** The fields of Butane's fcos and flatcar variants. A key that ends in `!` is required. */
export type Field = 'text' | 'path' | 'integer' | 'boolean' | 'local' | 'generator' | [Field] | Fields;
export interface Fields {
  [key: string]: Field;
}

/** For each variant and version, the version of Ignition's format that it is translated to. */
export const ignitionVersions = new Map([
  ['fcos 1.0.0', '3.0.0'],
  ['fcos 1.1.0', '3.1.0'],
  ['fcos 1.2.0', '3.2.0'],
  ['fcos 1.3.0', '3.2.0'],
  ['fcos 1.4.0', '3.3.0'],
  ['fcos 1.5.0', '3.4.0'],
  ['fcos 1.6.0', '3.5.0'],
  ['fcos 1.7.0', '3.6.0'],
  ['flatcar 1.0.0', '3.3.0'],
  ['flatcar 1.1.0', '3.4.0'],
]);

const resource: Fields = {
  source: 'text',
  inline: 'text',
  local: 'local',
  compression: 'text',
  http_headers: [{ 'name!': 'text', value: 'text' }],
  verification: { hash: 'text' },
};
const owner: Fields = { id: 'integer', name: 'text' };
const node: Fields = { 'path!': 'path', overwrite: 'boolean', user: owner, group: owner };
const unitFile: Fields = { 'name!': 'text', contents: 'text', contents_local: 'local' };
const account: Fields = { 'name!': 'text', password_hash: 'text', should_exist: 'boolean', system: 'boolean' };

const partition: Fields = {
  label: 'text',
  number: 'integer',
  size_mib: 'integer',
  start_mib: 'integer',
  type_guid: 'text',
  guid: 'text',
  wipe_partition_entry: 'boolean',
  should_exist: 'boolean',
  resize: 'boolean',
};

const filesystem: Fields = {
  'device!': 'path',
  format: 'text',
  path: 'path',
  label: 'text',
  uuid: 'text',
  wipe_filesystem: 'boolean',
  options: ['text'],
  mount_options: ['text'],
  with_mount_unit: 'generator',
};

const luks: Fields = {
  'name!': 'text',
  device: 'path',
  key_file: resource,
  label: 'text',
  uuid: 'text',
  options: ['text'],
  open_options: ['text'],
  discard: 'boolean',
  wipe_volume: 'boolean',
  cex: { enabled: 'boolean' },
  clevis: {
    tang: [{ 'url!': 'text', thumbprint: 'text', advertisement: 'text' }],
    tpm2: 'boolean',
    threshold: 'integer',
    custom: { pin: 'text', config: 'text', needs_network: 'boolean' },
  },
};

const user: Fields = {
  ...account,
  ssh_authorized_keys: ['text'],
  ssh_authorized_keys_local: 'local',
  uid: 'integer',
  gecos: 'text',
  home_dir: 'text',
  no_create_home: 'boolean',
  primary_group: 'text',
  groups: ['text'],
  no_user_group: 'boolean',
  no_log_init: 'boolean',
  shell: 'text',
};

export const butaneFields: Fields = {
  ignition: {
    config: { merge: [resource], replace: resource },
    timeouts: { http_response_headers: 'integer', http_total: 'integer' },
    security: { tls: { certificate_authorities: [resource] } },
    proxy: { http_proxy: 'text', https_proxy: 'text', no_proxy: ['text'] },
  },
  storage: {
    disks: [{ 'device!': 'path', wipe_table: 'boolean', partitions: [partition] }],
    raid: [{ 'name!': 'text', level: 'text', devices: ['path'], spares: 'integer', options: ['text'] }],
    filesystems: [filesystem],
    files: [{ ...node, mode: 'integer', contents: resource, append: [resource] }],
    directories: [{ ...node, mode: 'integer' }],
    links: [{ ...node, 'target!': 'text', hard: 'boolean' }],
    luks: [luks],
    trees: 'local',
  },
  systemd: { units: [{ ...unitFile, enabled: 'boolean', mask: 'boolean', dropins: [unitFile] }] },
  passwd: { users: [user], groups: [{ ...account, gid: 'integer' }] },
  kernel_arguments: { should_exist: ['text'], should_not_exist: ['text'] },
  boot_device: 'generator',
  grub: 'generator',
};

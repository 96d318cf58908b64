/** Butane's fields. A key that ends in `!` is required; one that ends in `@5` is as new as fcos 1.5.0. */
export type Field = 'text' | 'bytes' | 'path' | 'integer' | 'boolean' | 'local' | 'unused' | [Field] | Fields;
export interface Fields {
  [key: string]: Field;
}

const resource: Fields = {
  source: 'text',
  inline: 'bytes',
  local: 'local',
  compression: 'text',
  'http_headers@1': [{ 'name!': 'text', value: 'text' }],
  verification: { hash: 'text' },
};
const owner: Fields = { id: 'integer', name: 'text' };
const node: Fields = { 'path!': 'path', overwrite: 'boolean', user: owner, group: owner };
const unitFile: Fields = { 'name!': 'text', contents: 'text', contents_local: 'local' };
const account: Fields = { 'name!': 'text', password_hash: 'text', 'should_exist@2': 'boolean', system: 'boolean' };

const partition: Fields = {
  label: 'text',
  number: 'integer',
  size_mib: 'integer',
  start_mib: 'integer',
  type_guid: 'text',
  guid: 'text',
  wipe_partition_entry: 'boolean',
  should_exist: 'boolean',
  'resize@2': 'boolean',
};

const filesystem: Fields = {
  'device!': 'path',
  format: 'text',
  path: 'path',
  label: 'text',
  uuid: 'text',
  wipe_filesystem: 'boolean',
  options: ['text'],
  'mount_options@1': ['text'],
  'with_mount_unit@1': 'boolean',
};

const cex: Fields = { enabled: 'boolean' };
const pins: Fields = {
  tang: [{ 'url!': 'text', thumbprint: 'text', 'advertisement@5': 'text' }],
  tpm2: 'boolean',
  threshold: 'integer',
};

const luks: Fields = {
  'name!': 'text',
  device: 'path',
  key_file: resource,
  label: 'text',
  uuid: 'text',
  options: ['text'],
  'open_options@5': ['text'],
  'discard@5': 'boolean',
  wipe_volume: 'boolean',
  'cex@6': cex,
  clevis: {
    ...pins,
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

export const commonFields: Fields = {
  ignition: {
    config: { merge: [resource], replace: resource },
    timeouts: { http_response_headers: 'integer', http_total: 'integer' },
    security: { tls: { certificate_authorities: [resource] } },
    'proxy@1': { http_proxy: 'text', https_proxy: 'text', no_proxy: ['text'] },
  },
  storage: {
    disks: [{ 'device!': 'path', wipe_table: 'boolean', partitions: [partition] }],
    raid: [{ 'name!': 'text', level: 'text', devices: ['path'], spares: 'integer', options: ['text'] }],
    filesystems: [filesystem],
    files: [{ ...node, mode: 'integer', contents: resource, append: [resource] }],
    directories: [{ ...node, mode: 'integer' }],
    links: [{ ...node, 'target!': 'text', hard: 'boolean' }],
    'luks@2': [luks],
    trees: 'local',
  },
  systemd: { units: [{ ...unitFile, enabled: 'boolean', mask: 'boolean', dropins: [unitFile] }] },
  passwd: { users: [user], groups: [{ ...account, gid: 'integer' }] },
  'kernel_arguments@4': { should_exist: ['text'], should_not_exist: ['text'] },
};

export const coreOsFields: Fields = {
  ...commonFields,
  'boot_device@3': {
    layout: 'text',
    luks: { ...pins, 'discard@5': 'boolean', 'device@6': 'path', 'cex@6': cex },
    mirror: { devices: ['path'] },
  },
  'grub@5': { users: [{ 'name!': 'text', 'password_hash!': 'text' }] },
};

export const openShiftFields: Fields = {
  ...coreOsFields,
  metadata: 'unused',
  openshift: { fips: 'boolean', kernel_arguments: ['text'], extensions: ['text'], kernel_type: 'text' },
};

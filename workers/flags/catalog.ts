import { name, oneOf, text, type Flag } from './flag.js';

export const catalogFlags = {
  catalogUnpack: {
    value: 'MODE',
    help: 'read catalog images in the worker (registry) or through a Job (job)',
    default: 'registry',
    parse: oneOf('registry', 'job'),
  },
  opmImage: {
    value: 'IMAGE',
    help: 'the image of the unpack Job, with opm and busybox',
    default: 'quay.io/operator-framework/opm:v1.73.0',
    parse: text,
  },
  catalogJobNamespace: { value: 'NAME', help: 'where unpack Jobs run', default: 'catalogd-system', parse: name },
} satisfies Record<string, Flag<unknown>>;

import { optional, text, type Flag } from './flag.js';

export const nodeFlags = {
  sshKeyDir: {
    value: 'DIR',
    help: "the only folder that a KKInstance's auth.privateKeyPath may lead into (default: none)",
    parse: optional(text),
  },
} satisfies Record<string, Flag<unknown>>;

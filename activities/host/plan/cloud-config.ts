/** Reads bootstrap data. All of it is secret: a message may name a key or a position, never a value. */
import { posix } from 'node:path';
import { gunzipSync } from 'node:zlib';
import yaml from 'js-yaml';
import { z } from 'zod';
import { parseInput } from '../../../api/input.js';
import { blocked, type Problem } from '../../../api/problem.js';
import { sh } from '../../../clients/ssh/shell.js';
import { decodeText, parseYaml } from '../../../clients/yaml.js';
import { invalidFile } from '../../../clients/yaml/limits.js';

export interface CloudFile {
  path: string;
  content: Buffer;
  owner: string;
  mode: string;
  append: boolean;
}

/** Commands are shell text. */
export interface CloudConfig {
  bootcmd: string[];
  files: CloudFile[];
  runcmd: string[];
  /** Which of `runcmd` runs kubeadm. */
  joinIndex: number;
}

export const SUCCESS_FILE = '/run/cluster-api/bootstrap-success.complete';
const MAX_BYTES = 64 * 1024 * 1024;
const HOST_NAME_VARIABLES = ['ds.meta_data.hostname', 'ds.meta_data.local_hostname', 'v1.local_hostname'];

/** Scalars stay as they were written, so that `0644` and `1.30` reach a command unchanged, and binary stays binary. */
const verbatim = yaml.FAILSAFE_SCHEMA.extend({
  implicit: [
    new yaml.Type('tag:yaml.org,2002:merge', { kind: 'scalar', resolve: (text) => text === '<<' }),
    new yaml.Type('tag:yaml.org,2002:nothing', {
      kind: 'scalar',
      resolve: (text) => text === 'null',
      construct: () => null,
    }),
  ],
  explicit: ['binary', 'null', 'bool', 'int', 'float', 'timestamp'].map(
    (name) =>
      new yaml.Type(`tag:yaml.org,2002:${name}`, {
        kind: 'scalar',
        construct: (text: string | null) => (name === 'binary' ? Buffer.from(text ?? '', 'base64') : text),
      }),
  ),
});

const word = z.string().refine((text) => !text.includes('\0'), 'must not hold a NUL byte');
const commands = z.array(z.union([word, z.array(word).transform((argv) => sh`${argv}`)])).nullish();

const fileSchema = z.object({
  path: word.min(1),
  content: z.union([z.string(), z.instanceof(Buffer)]).nullish(),
  owner: z
    .string()
    .regex(/^(\w[\w.-]*(:\w[\w.-]*)?)?$/, 'must be user or user:group')
    .nullish(),
  permissions: z
    .string()
    .regex(/^((0o?)?[0-7]{3,4})?$/, 'must be octal, such as 0644')
    .nullish(),
  append: z.stringbool().nullish(),
  encoding: z
    .string()
    .trim()
    .toLowerCase()
    .regex(/^(|text\/plain|(b64|base64|gz|gzip)(\+(b64|base64|gz|gzip))?)$/, 'must be base64, gzip or gzip+base64')
    .nullish(),
  source: z.never('is not supported: give content').optional(),
});

const configSchema = z.object({ bootcmd: commands, write_files: z.array(fileSchema).nullish(), runcmd: commands });

export function parseCloudConfig(bytes: Uint8Array, hostName: string, what: string): CloudConfig {
  const given = decodeText(bytes, what);
  const text = /^\s*##\s*template:\s*jinja/.test(given) ? render(given, hostName, what) : given;
  // The shared reader words the errors and holds the limits.
  const document = parseYaml(text, what);
  if (typeof document !== 'object' || document === null || Array.isArray(document)) {
    throw unsupported(`${what} is not a cloud-config document`, 'Give YAML with write_files and runcmd.');
  }
  refuseOtherKeys(document, what);

  const config = parseInput(configSchema, readVerbatim(text, what), what, 'Correct the bootstrap data.');
  const runcmd = config.runcmd ?? [];
  let bytesLeft = MAX_BYTES;
  const files = (config.write_files ?? []).map((file, index) => {
    const content = decode(file, `write_files[${index}] of ${what}`, bytesLeft);
    bytesLeft -= content.length;
    return {
      path: posix.resolve('/', file.path),
      content,
      owner: file.owner || 'root:root',
      mode: (file.permissions || '0644').replace('o', ''),
      append: file.append ?? false,
    };
  });
  return { bootcmd: config.bootcmd ?? [], files, runcmd, joinIndex: findJoin(runcmd, what) };
}

function readVerbatim(text: string, what: string): unknown {
  try {
    return yaml.loadAll(text, null, { schema: verbatim, json: true }).find(Boolean);
  } catch (error) {
    if (!(error instanceof yaml.YAMLException)) throw error;
    // Its message quotes the text.
    throw invalidFile({ file: what, line: error.mark.line + 1 }, 'not valid YAML');
  }
}

/** The public half of the bootstrap token that the join will use, if its command or a file shows it. */
export function tokenIdOf({ files, runcmd, joinIndex }: CloudConfig): string | undefined {
  const command = (runcmd[joinIndex] ?? '').replace(/(^|\s)#.*/g, '').replace(/\\\n|["']/g, '');
  // The token of `kubeadm init` is one that the cluster cannot know yet.
  const flags = /kubeadm\s+join\b(?!\s+phase)(.*)/.exec(command)?.[1] ?? '';
  for (const flag of ['discovery-token', 'token']) {
    const id = new RegExp(`\\s--${flag}(?:=|\\s+)([a-z0-9]{6})\\.[a-z0-9]{16}\\b`).exec(flags)?.[1];
    if (id) return id;
  }
  const joinFile = files.map(({ content }) => content.toString()).find((text) => text.includes('JoinConfiguration'));
  return /^[ \t]*token: ["']?([a-z0-9]{6})\.[a-z0-9]{16}\b/m.exec(joinFile ?? '')?.[1];
}

function render(template: string, hostName: string, what: string): string {
  const construct = /\{%\s*raw\s*%\}([^]*?)\{%\s*endraw\s*%\}|\{\{([^]*?)\}\}|\{[{%]|\{#(?:(?!\{#).)*?#\}/g;
  const valueOf = ({ 1: raw, 2: inner, index: offset }: RegExpExecArray): string => {
    if (raw !== undefined) return raw;
    const expression = inner?.trim().replace(/\[["'](\w+)["']\]/g, '.$1') ?? '';
    if (HOST_NAME_VARIABLES.includes(expression)) return hostName;

    const name = /^(ds|v1)(\.[a-z_\d]+)+$/.test(expression) ? ` ${expression}` : '';
    throw unsupported(
      `${what}, line ${template.slice(0, offset).split('\n').length}: slipway cannot render the Jinja expression${name}`,
      `Use only ${HOST_NAME_VARIABLES.join(', ')}; keep other braces in {% raw %} or in base64 content.`,
    );
  };
  // `replace` finds every match before it looks at the first, and each unclosed one costs a search to the end.
  let [rendered, end] = ['', 0];
  for (const match of template.matchAll(construct)) {
    rendered += template.slice(end, match.index) + valueOf(match);
    end = match.index + match[0].length;
  }
  return rendered + template.slice(end);
}

function refuseOtherKeys(document: object, what: string): void {
  if ('ignition' in document) {
    throw unsupported(`${what} is Ignition, which slipway does not run`, 'Set its format to cloud-config.');
  }
  const isEmpty = (value: unknown): boolean => value === null || ['[]', '{}'].includes(JSON.stringify(value));
  const others = Object.entries(document)
    .filter(([key, value]) => !Object.hasOwn(configSchema.shape, key) && !isEmpty(value))
    .map(([key]) => (/^[a-z_-]{1,32}$/.test(key) ? key : 'an unknown key'));
  if (others.length > 0) {
    throw unsupported(
      `${what} uses ${others.join(', ')}, which slipway does not run`,
      'Do that work with bootcmd, write_files and runcmd (preKubeadmCommands and files in a KubeadmConfig).',
    );
  }
}

function decode({ content, encoding }: z.infer<typeof fileSchema>, what: string, mostBytes: number): Buffer {
  let bytes = Buffer.from(content ?? '');
  if (encoding?.includes('64')) {
    const text = bytes.toString('latin1').replace(/\s/g, '');
    // Node would skip the characters that it does not know, and write a damaged file.
    if (!/^[A-Za-z0-9+/]*={0,2}$/.test(text) || text.replace(/=+$/, '').length % 4 === 1) throw damaged(what, 'base64');
    bytes = Buffer.from(text, 'base64');
  }
  if (!encoding?.includes('gz')) return bytes;
  try {
    return gunzipSync(bytes, { maxOutputLength: Math.max(mostBytes, 1) });
  } catch {
    throw damaged(what, 'gzip of at most 64 MiB, together with the files before it');
  }
}

function findJoin(runcmd: string[], what: string): number {
  const marked = runcmd.findIndex((command) => /> ?\/run\/cluster-api\/bootstrap-success\.complete/.test(command));
  const index =
    marked >= 0 ? marked : runcmd.findIndex((command) => /kubeadm'? +'?(join|init)\b(?!'? +'?phase)/.test(command));
  if (index < 0) throw unsupported(`${what} runs neither kubeadm join nor kubeadm init`, 'Add that command to runcmd.');
  return index;
}

function damaged(what: string, encoding: string): Problem {
  return blocked('InvalidInput', `The content of ${what} is not ${encoding}`, { fix: 'Correct it, or its encoding.' });
}

function unsupported(message: string, fix: string): Problem {
  return blocked('Unsupported', message, { fix });
}

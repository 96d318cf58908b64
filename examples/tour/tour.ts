import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { fileURLToPath } from 'node:url';
import type { Kube } from '../../clients/kubernetes/index.js';
import { cliPath, withoutCredentials, type Stack } from '../../sandbox/stack.js';

/** What each stop of `npm start` works with. */
export interface Tour {
  stack: Stack;
  kube: Kube;
}

/** The path of a file under `examples/`. */
export function examplePath(name: string): string {
  return fileURLToPath(new URL(`../../../examples/${name}`, import.meta.url));
}

export function heading(text: string): void {
  console.log(`\n== ${text}`);
}

/** Shows a slipway command, runs it against the sandbox with `input` on stdin, and throws if it fails. */
export async function slipway({ stack }: Tour, args: string[], input = ''): Promise<void> {
  console.log(`$ slipway ${args.join(' ')}`);
  const env = { ...withoutCredentials(process.env), ...stack.env };
  const child = spawn(process.execPath, [cliPath, ...args], { env, stdio: ['pipe', 'inherit', 'inherit'] });
  stack.onStop(async () => void child.kill('SIGKILL'));
  child.stdin.on('error', () => undefined).end(input);
  const [code] = (await once(child, 'exit')) as [number | null];
  if (code !== 0) throw new Error(`slipway ${args[0]} ended with code ${code}`);
}

import { keyOf, pods, type ObjectRef } from '../../api/kubernetes.js';
import { fault } from '../../api/problem.js';
import { pathOf, type Kube } from './client.js';
import { mostAnswerBytes } from './connection.js';
import { answerTooLarge } from './errors.js';

const channels = { stdout: 1, status: 3 };
const timeoutMs = 120_000;

/** Runs a command in a container, as `kubectl exec` does, and gives its whole output. Anything but exit code 0 is a fault. */
export async function exec(
  kube: Kube,
  pod: ObjectRef,
  container: string,
  command: string[],
  signal: AbortSignal,
): Promise<Buffer> {
  const query = new URLSearchParams([
    ['container', container],
    ['stdout', 'true'],
    ...command.map((word): [string, string] => ['command', word]),
  ]);
  const socket = await kube.webSocket(`${pathOf(pods, pod, 'exec')}?${query.toString()}`, 'v4.channel.k8s.io');
  const received = new Map<number | undefined, Buffer[]>(Object.values(channels).map((channel) => [channel, []]));
  socket.binaryType = 'arraybuffer';
  let bytes = 0;

  await new Promise<void>((resolve) => {
    const end = (): void => {
      clearTimeout(timer);
      signal.removeEventListener('abort', end);
      socket.close();
      resolve();
    };
    const timer = setTimeout(end, signal.aborted ? 0 : timeoutMs);
    signal.addEventListener('abort', end);
    socket.addEventListener('message', ({ data }) => {
      const frame = Buffer.from(data as ArrayBuffer);
      bytes += frame.length;
      if (bytes > mostAnswerBytes) end();
      else received.get(frame[0])?.push(frame.subarray(1));
    });
    socket.addEventListener('close', end);
    socket.addEventListener('error', end);
  });
  signal.throwIfAborted();
  if (bytes > mostAnswerBytes) throw answerTooLarge(`run ${command[0]} in pod ${keyOf(pod)}`, mostAnswerBytes);

  const status = Buffer.concat(received.get(channels.status) ?? []).toString();
  if (status.includes('"status":"Success"')) return Buffer.concat(received.get(channels.stdout) ?? []);
  const why = /"message":"((?:[^"\\]|\\.)*)"/.exec(status)?.[1] ?? 'the connection was refused or cut';
  throw fault('ExecFailed', `Cannot run ${command[0]} in pod ${keyOf(pod)}: ${why}`, {
    fix: 'If this repeats, check that the worker may get and create pods/exec there, and that `kubectl exec` works.',
  });
}

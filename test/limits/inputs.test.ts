import { once } from 'node:events';
import { createServer } from 'node:http';
import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import fc from 'fast-check';
import { request } from 'undici';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { applyPatches } from '../../activities/tenant/json-patch.js';
import { escapeControls } from '../../api/escape.js';
import { withDeadline } from '../../clients/deadline.js';
import { verifiedDownload } from '../../clients/download.js';
import { createDispatcher, networkErrorCode } from '../../clients/http.js';
import { allPages } from '../../clients/ibmcloud/paging.js';
import { isExempt } from '../../clients/no-proxy.js';
import { trustedKeys } from '../../clients/ssh/host-keys.js';
import { printable, printJson, table } from '../../starters/cli/terminal.js';

async function serve(server) {
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close().closeAllConnections());
  return server.address().port;
}

describe('NO_PROXY', () => {
  test.for([
    ['10.0.0.0/8', 'https://10.1.2.3:5000', true],
    ['10.9.9.9/8', 'https://10.1.2.3', true],
    ['10.0.0.0/8', 'https://11.1.2.3', false],
    ['10.0.0.0/33', 'https://10.0.0.0', false],
    ['0.0.0.0/0', 'https://example.com', false],
    ['fd00::/8', 'https://[fd12::1]', true],
    ['::/0', 'https://10.1.2.3', false],
    ['FD00:0::1', 'https://[fd00::1]', true],
    ['[fd00::1]:443', 'https://[fd00::1]', true],
    ['[fd00::1]:80', 'https://[fd00::1]', false],
    ['10.1.2.3:5000', 'https://10.1.2.3', false],
    ['2.3', 'https://10.1.2.3', false],
    ['example.com', 'https://example.com', true],
    ['a, Example.COM:80 ,', 'http://a.example.com', true],
    ['example.com', 'https://myexample.com', false],
    ['.example.com', 'https://example.com', false],
    ['*.example.com', 'https://a.b.example.com', true],
    ['bücher.example', 'https://bücher.example', true],
    ['a,*', 'https://10.1.2.3', true],
    [',.,:443', 'https://example.com.', false],
  ] as const)('%j for %s: %s', ([list, url, exempt]) => expect(isExempt(list, new URL(url))).toBe(exempt));

  test('no list makes it throw', () => {
    const part = fc.constantFrom('10.0.0.0', 'fe80::1', '%', '/', '8', '999', ':', '[', ']', '*', '.', ',', 'é');
    const url = fc.constantFrom('http://10.0.0.1', 'http://[fe80::1]', 'http://a.example');
    const answers = (parts: string[], to: string) => {
      expect(() => isExempt(parts.join(''), new URL(to))).not.toThrow();
    };
    fc.assert(fc.property(fc.array(part), url, answers), { seed: 1, numRuns: 2000 });
  });

  test('a range sends a request past the proxy', async () => {
    const proxy = await serve(createServer().on('connect', (_, socket) => socket.end('HTTP/1.1 403 No\r\n\r\n')));
    // It leads to this machine, and is not taken for loopback.
    const url = `http://0.0.0.0:${await serve(createServer((_, reply) => reply.end('direct')))}`;
    const via = (NO_PROXY: string) => {
      const dispatcher = createDispatcher({ env: { HTTP_PROXY: `127.0.0.1:${proxy}`, NO_PROXY } });
      onTestFinished(() => dispatcher.destroy());
      return request(url, { dispatcher }).then(({ body }) => body.text(), networkErrorCode);
    };
    expect(await via('0.0.0.0/8')).toBe('direct');
    expect(await via('10.0.0.0/8')).toBe('the proxy answered 403');
  });
});

describe('deadlines and sizes', () => {
  test('a deadline outlives the garbage collector', async () => {
    setFlagsFromString('--expose-gc');
    const collect = runInNewContext('gc');
    const collecting = setInterval(() => collect(), 20);
    onTestFinished(() => clearInterval(collecting));
    const url = `http://127.0.0.1:${await serve(createServer(() => undefined))}`;
    const answer = withDeadline(200, new AbortController().signal, (signal) => request(url, { signal }));
    await expect(answer).rejects.toMatchObject({ name: 'TimeoutError' });
  });

  test('an answer past its size is refused', async () => {
    const url = `http://127.0.0.1:${await serve(createServer((_, reply) => reply.end(Buffer.alloc(2 ** 20))))}`;
    const dispatcher = createDispatcher({ maxAnswerBytes: 1000, env: {} });
    onTestFinished(() => dispatcher.destroy());
    const text = request(url, { dispatcher }).then(({ body }) => body.text());
    expect(await text.catch(networkErrorCode)).toBe('the answer is past the size limit');
  });

  test('a download that crawls is given up', async () => {
    vi.useFakeTimers({ toFake: ['Date'] });
    onTestFinished(() => void vi.useRealTimers());
    async function* crawl() {
      for (;;) {
        vi.setSystemTime(Date.now() + 20_000);
        yield Buffer.from('x');
      }
    }
    const read = async () => {
      for await (const _ of verifiedDownload(`sha256:${'0'.repeat(64)}`, crawl, new AbortController().signal));
    };
    await expect(read()).rejects.toMatchObject({ facts: { kind: 'fault', reason: 'DownloadTooSlow' } });
  });

  test('a download past the limit is refused', async () => {
    async function* huge() {
      yield { length: 65 * 2 ** 30 } as Uint8Array;
    }
    const chunks = verifiedDownload(`sha256:${'0'.repeat(64)}`, huge, new AbortController().signal);
    await expect(chunks.next()).rejects.toThrow('limit of 64 GiB');
  });

  test("a list of IBM Cloud's that never ends is given up", async () => {
    await expect(allPages(async (_, held) => ({ items: [1], next: String(held) }))).rejects.toThrow('1000 pages');
  });
});

test('kubelet patches that double the configuration are refused, naming the limit', () => {
  const doubling = Array.from({ length: 40 }, (_, index) => ({ op: 'copy', from: '', path: `/copy${index}` }));
  expect(() => applyPatches({ maxPods: 110 }, doubling)).toThrow(/patch 16 .*limit of 1 MiB/);
  expect(() => applyPatches({}, Array(501).fill({ op: 'remove', path: '/a' }))).toThrow('the limit is 500');
  expect(() => applyPatches({}, [{ op: 'add', path: '/a'.repeat(33), value: 1 }])).toThrow('limit of 32 levels');
});

describe('known_hosts patterns', () => {
  const key = `ssh-ed25519 ${Buffer.from(`\0\0\0\x0bssh-ed25519\0\0\0\x20${'k'.repeat(32)}`).toString('base64')}`;
  const trusts = (pattern: string, host: string) => trustedKeys(`${pattern} ${key}`, host, 22).length > 0;

  test('one that is full of wildcards is answered', () => {
    expect(trusts(`${'*a'.repeat(100)}b`, 'a'.repeat(250))).toBe(false);
    expect(trusts(`${'*a'.repeat(100)}b`, `${'a'.repeat(250)}b`)).toBe(true);
  });

  test('they match as the plain expression would', () => {
    const text = (...units: string[]) => fc.string({ unit: fc.constantFrom(...units), minLength: 1, maxLength: 8 });
    const agrees = (pattern: string, host: string) => {
      const plain = new RegExp(`^${pattern.replaceAll('*', '.*').replaceAll('?', '.')}$`, 'i');
      expect(trusts(pattern, host)).toBe(plain.test(host));
    };
    fc.assert(fc.property(text('a', 'B', '*', '?'), text('a', 'b'), agrees), { seed: 1, numRuns: 3000 });
  });
});

describe('control and direction characters', () => {
  const name = 'a\u202eb\u009b2J\u001b[H\r\u2066é';
  const escaped = String.raw`a\u202eb\u009b2J\u001b[H\u000d\u2066é`;

  test('are escaped in text, and measured as such in a table', () => {
    expect(printable(`${name}\r\nnext`)).toBe(`${escaped}\nnext`);
    expect(
      table([
        [name, 'x'],
        ['b', 'y'],
      ]),
    ).toBe(`${escaped}  x\n${'b'.padEnd(escaped.length)}  y`);
  });

  test('are escaped in JSON, which keeps its meaning', () => {
    const write = vi.spyOn(process.stdout, 'write').mockReturnValue(true);
    printJson({ name });
    const printed = String(write.mock.calls[0]![0]);
    write.mockRestore();
    expect(printed).toMatch(/^[ -~\né]*$/);
    expect(JSON.parse(printed)).toEqual({ name });
    const survives = (text: string) => JSON.parse(escapeControls(JSON.stringify(text))) === text;
    fc.assert(fc.property(fc.string({ unit: 'binary' }), survives), { seed: 1 });
  });
});

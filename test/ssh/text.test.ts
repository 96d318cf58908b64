import { execFileSync } from 'node:child_process';
import { createHmac } from 'node:crypto';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { trustedKeys } from '../../clients/ssh/host-keys.js';
import { sh } from '../../clients/ssh/shell.js';

test('any text reaches a command as it is, through two shells', () => {
  const piece = fc.oneof(fc.constantFrom("'", '"', '$(id)', '`', '\\', '\n', '*', ' ', '#', 'é'), fc.string());
  const text = fc.array(piece).map((pieces) => pieces.join(''));
  fc.assert(
    fc.property(fc.array(text, { minLength: 1 }), (words) => {
      const printed = execFileSync('sh', ['-c', sh`sh -c ${sh`printf '%s\\0' ${words}`}`], { encoding: 'utf8' });
      expect(printed.split('\0').slice(0, -1)).toEqual(words);
    }),
    { seed: 7, numRuns: 50 },
  );
});

const key = `ssh-ed25519 ${Buffer.from(`\0\0\0\x0bssh-ed25519\0\0\0\x20${'k'.repeat(32)}`).toString('base64')}`;
const hashed = `|1|${btoa('salt')}|${createHmac('sha1', 'salt').update('node.example').digest('base64')}`;

test.for([
  [`node.example ${key}`, 22, true],
  [`\uFEFF# note\r\nother,NODE.example ${key} a comment\r\n`, 22, true],
  [`${key} root@node`, 2222, true],
  [`[node.example]:2222 ${key}`, 2222, true],
  [`${hashed} ${key}`, 22, true],
  [`*.example ${key}`, 22, true],
  [`node.example ${key}`, 2222, true],
  [`[node.example]:2200 ${key}`, 2222, false],
  [`node.example ${key}\n@revoked [node.example]:2222 ${key}`, 2222, false],
  [`nodeXexample ${key}`, 22, false],
  [`*.example,!node.* ${key}`, 22, false],
  [`# ${key}`, 22, false],
  [`node.example ${key}\n@revoked * ${key}`, 22, false],
  [`@cert-authority other.example ${key}`, 22, false],
  [`@cert-authority * ${key}\n@revoked * ${key}`, 22, false],
  ['node.example ssh-ed25519 not-a-key', 22, false],
] as const)('known_hosts %j on port %i: trusted is %s', ([text, port, isTrusted]) => {
  expect(trustedKeys(text, 'node.example', port)).toEqual(isTrusted ? [key] : []);
});

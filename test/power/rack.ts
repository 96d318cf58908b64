/** Simulated BMCs, and a caller whose record survives it. */
import { execFileSync } from 'node:child_process';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { onTestFinished } from 'vitest';
import type { Bmc } from '../../activities/power/index.js';
import type { PowerRecord } from '../../api/site/power.js';
import { readMockup, startBmc, type BmcFaults, type BmcOptions, type SimulatedBmc } from '../../sandbox/bmc/index.js';
import { makeCertificate } from '../support/certificates.js';
import { upstream } from '../support/upstream.js';

export const PASSWORD = 'bmc-password-marker:ü';

/** Each dump with what that make is known for. The standard's own example gets the rest. */
export const DUMPS: Record<string, BmcFaults> = {
  'dell-idrac9': { refusesSameState: true, conflictsLeft: 1, bootMode: 'refused', slowPower: 2, sessionLimit: 0 },
  'hpe-ilo5': { etags: 'strong', bootMode: 'refused', lockedWhileOn: true, slowPower: 2, hidesTransitions: true },
  supermicro: { etags: 'required', bootMode: 'required', lockoutAfter: 3, ignoresShutdown: true },
  'lenovo-xcc': { etags: 'refused', refusesEncoding: true, slowPower: 1 },
  'openbmc-gb200': { tasks: 'Completed', slowPower: 3, hidesTransitions: true },
  'dmtf-rackmount1': { sessionsOnly: true, sessionLimit: 2, tasks: 'Completed', keepsOverride: true },
};

function inFolder<T>(work: (dir: string) => T) {
  const dir = mkdtempSync(join(tmpdir(), 'slipway-bmc-'));
  try {
    return work(dir);
  } finally {
    rmSync(dir, { recursive: true });
  }
}

export const certificates = inFolder((dir) => ({
  ca: makeCertificate(dir, 'ca'),
  issued: makeCertificate(dir, 'issued', { alsoFor: ['127.0.0.1'], issuer: 'ca' }),
  selfSigned: makeCertificate(dir, 'bmc'),
}));

export const readDump = (name: string) =>
  inFolder((dir) => {
    execFileSync('tar', ['-xzf', upstream('power/mockups', `${name}.tar.gz`), '-C', dir]);
    return readMockup(dir);
  });

export async function newBmc(options: Partial<BmcOptions> = {}) {
  const bmc = await startBmc({ username: 'admin', password: PASSWORD, tls: certificates.selfSigned, ...options });
  onTestFinished(() => bmc.stop());
  return bmc;
}

/** Each call of the result is a new attempt, which knows only what was recorded, and may not overwrite a later one's. */
export function callerOf({ address }: SimulatedBmc) {
  const attempt = (changes: Partial<Bmc> = {}): Bmc => {
    let known = attempt.stored;
    return {
      address,
      login: { username: 'admin', password: PASSWORD, revision: '1' },
      recorded: known,
      async record(next) {
        if (known !== attempt.stored) throw new Error('another attempt has taken over');
        known = attempt.stored = JSON.parse(JSON.stringify(next));
      },
      pollMs: 0,
      ...changes,
    };
  };
  attempt.stored = {} as PowerRecord;
  return attempt;
}

export const writesTo = ({ calls }: SimulatedBmc) => calls.filter(({ method }) => method !== 'GET');
export const resetsOf = (bmc: SimulatedBmc) => writesTo(bmc).flatMap(({ body }) => (body as any)?.ResetType ?? []);

/** Reaching a machine's BMC without harm: the right certificate, the right machine, and no locked account. */
import { keyOf, secrets, type ObjectRef } from '../../api/kubernetes.js';
import { blocked, isProblem, waiting } from '../../api/problem.js';
import type { PowerRecord } from '../../api/site/power.js';
import { secretValue, type Kube } from '../../clients/kubernetes/index.js';
import {
  findSystem,
  parseBmcAddress,
  readFingerprint,
  RedfishService,
  type ComputerSystem,
  type Trust,
} from '../../clients/redfish/index.js';

export interface BmcLogin {
  username: string;
  password: string;
  /** PEM. Without it, the first certificate that the BMC shows is pinned. */
  ca?: string;
  /** A refused login is tried again only once this differs. It is recorded, so it must hold nothing of the password. */
  revision: string;
}

export interface Bmc {
  address: string;
  login: BmcLogin;
  /** SHA-256, of the certificate that a person has compared. It wins over the first one seen. */
  fingerprint?: string;
  /** What `record` was given last. */
  recorded: PowerRecord;
  /**
   * Stores the whole record durably. It is called before every change of power, and must throw if anyone else has
   * stored another since `recorded` was read: that stops an attempt that was given up for dead.
   */
  record(next: PowerRecord): Promise<void>;
  signal?: AbortSignal;
  /** Between two looks at the power. Default: 2 s. */
  pollMs?: number;
}

export interface Visit {
  system: ComputerSystem;
  origin: string;
  remember(this: void, change: PowerRecord): Promise<void>;
}

/** From the keys `username`, `password` and `ca.crt`. */
export async function readBmcLogin(kube: Kube, ref: ObjectRef): Promise<BmcLogin> {
  const secret = await kube.get(secrets, ref);
  const fix = 'Give it the keys "username" and "password".';
  if (!secret) throw waiting('SecretMissing', `The Secret ${keyOf(ref)} does not exist`, { fix });
  // A file's last line break is no part of a password, and would cost a failed login.
  const [username, password, ca] = ['username', 'password', 'ca.crt'].map((key) =>
    new TextDecoder().decode(secretValue(secret, key)).replace(/\r?\n$/, ''),
  );
  if (!username || !password) throw waiting('SecretKeyMissing', `The Secret ${keyOf(ref)} has no login`, { fix });
  return { username, password, ca: ca || undefined, revision: `${secret.metadata.resourceVersion}` };
}

export async function visit<T>(bmc: Bmc, work: (visit: Visit) => Promise<T>): Promise<T> {
  const { origin, system: path } = parseBmcAddress(bmc.address);
  const { login, signal, pollMs } = bmc;
  let { recorded } = bmc;
  async function remember(change: PowerRecord): Promise<void> {
    recorded = { ...recorded, ...change };
    await bmc.record(recorded);
  }
  async function trust(): Promise<Trust> {
    if (login.ca) return { ca: login.ca };
    if (bmc.fingerprint) return { fingerprint: bmc.fingerprint };
    if (origin.startsWith('http:')) return 'none';
    if (recorded.certificate?.origin === origin) return recorded.certificate;
    const certificate = { origin, fingerprint: await readFingerprint({ origin, signal }) };
    await remember({ certificate });
    return certificate;
  }

  if (recorded.refusedLogin?.origin === origin && recorded.refusedLogin.revision === login.revision) {
    throw blocked('BmcLoginRefused', `The BMC ${origin} has refused this login`, {
      fix: 'Correct the Secret. The login is not tried again meanwhile, since that would lock the account.',
    });
  }
  const service = new RedfishService({ ...login, origin, signal, pollMs, trust: await trust() });
  try {
    const system = await findSystem(service, path);
    if (recorded.refusedLogin) await remember({ refusedLogin: undefined });
    return await work({ system, origin, remember });
  } catch (error) {
    if (isProblem(error, 'BmcLoginRefused')) await remember({ refusedLogin: { origin, revision: login.revision } });
    throw error;
  } finally {
    await service.close();
  }
}

/** A mistyped address is someone else's machine. */
export function checkUuid({ system, origin }: Visit, expected: string): void {
  const uuid = expected.toLowerCase();
  if (system.uuid === uuid) return;
  const reversed = uuid
    .split('-')
    .map((group, index) => (index < 3 ? group.match(/../g)?.toReversed().join('') : group))
    .join('-');
  const found = system.uuid ? `the UUID ${system.uuid}` : 'no UUID';
  throw blocked('BmcUuidMismatch', `The machine behind the BMC ${origin} has ${found}, but ${uuid} is expected`, {
    fix:
      system.uuid === reversed
        ? "Old firmware reverses the bytes of the first three groups like this. Update the BMC's firmware."
        : "Correct the BMC's address, or the Server's UUID.",
  });
}

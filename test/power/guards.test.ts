import { X509Certificate } from 'node:crypto';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { identifyMachine, powerCycle, powerOff, powerOn, readPower } from '../../activities/power/index.js';
import { isProblem } from '../../api/problem.js';
import { parseBmcAddress, RedfishService } from '../../clients/redfish/index.js';
import { simulatedResources, type Answer, type SimulatedBmc } from '../../sandbox/bmc/index.js';
import { problemOf } from '../oci/setup.js';
import { callerOf, certificates, newBmc, PASSWORD, resetsOf, writesTo } from './rack.js';

const login = { username: 'admin', password: PASSWORD, revision: '1' };
const wish = ({ machine }: SimulatedBmc, id = 'a') => ({ id, uuid: machine.uuid.toUpperCase() });

test('a machine that is on is left alone', async () => {
  const bmc = await newBmc({ on: true });
  expect(await powerOn(callerOf(bmc)(), wish(bmc))).toMatchObject({ phase: 'FoundOn' });
  expect(writesTo(bmc)).toEqual([]);
});

test('the hooks follow the power, and each new wish sets the network boot again', async () => {
  const events: unknown[] = [];
  const bmc = await newBmc({ onStart: ({ source }) => events.push(source), onStop: (stop) => events.push(stop) });
  const caller = callerOf(bmc);
  await powerOn(caller(), wish(bmc));
  await powerCycle(caller(), wish(bmc, 'b'));
  await powerCycle(caller(), { ...wish(bmc, 'c'), boot: 'disk', graceMs: 0 });
  expect(events).toEqual(['Pxe', { forced: false }, 'Pxe', { forced: true }, 'Hdd']);
});

test.for([
  ['11111111-2222-3333-4444-555555555555', "Correct the BMC's address"],
  ['04030201-0605-0807-090a-0b0c0d0e0f10', 'reverses the bytes'],
  ['00000000-0000-0000-0000-000000000000', "Correct the BMC's address"],
])('nothing is written to a machine with the UUID %s', async ([uuid, fix]) => {
  const bmc = await newBmc({ uuid, on: true });
  for (const operate of [powerOn, powerOff, powerCycle]) {
    const problem = await problemOf(
      operate(callerOf(bmc)(), { id: 'a', uuid: '01020304-0506-0708-090A-0B0C0D0E0F10' }),
    );
    expect(problem).toMatchObject({ kind: 'blocked', reason: 'BmcUuidMismatch', fix: expect.stringContaining(fix!) });
  }
  expect(writesTo(bmc)).toEqual([]);
});

test('the first certificate is recorded before any request, and another one gets none', async () => {
  const bmc = await newBmc();
  const caller = callerOf(bmc);
  await expect(readPower(caller({ record: () => Promise.reject(new Error('not stored')) }))).rejects.toThrow('stored');
  expect(bmc.calls).toEqual([]);
  await readPower(caller());
  expect(caller.stored.certificate?.fingerprint).toBe(new X509Certificate(certificates.selfSigned.cert).fingerprint256);

  await bmc.stop();
  const other = await newBmc({ tls: certificates.issued, port: Number(new URL(bmc.address).port) });
  expect(await problemOf(readPower(caller()))).toMatchObject({ reason: 'BmcCertificateChanged' });
  expect(other.calls).toEqual([]);
  expect(await readPower(caller({ login: { ...login, ca: `\uFEFF${String(certificates.ca.cert)}` } }))).toBe('Off');
});

test.for([
  ['another issuer', certificates.issued, certificates.selfSigned.cert, 'BmcCertificateUntrusted'],
  ['another name', certificates.selfSigned, certificates.selfSigned.cert, 'BmcCertificateUntrusted'],
  ['plain HTTP', undefined, certificates.ca.cert, 'BmcCertificateUntrusted'],
  ['text that is no certificate', certificates.issued, 'ca', 'InvalidCaFile'],
] as const)('with a CA, %s gets no request', async ([, tls, ca, reason]) => {
  const bmc = await newBmc({ tls });
  expect(await problemOf(readPower(callerOf(bmc)({ login: { ...login, ca: String(ca) } })))).toMatchObject({ reason });
  expect(bmc.calls).toEqual([]);
});

test.for([false, true])(
  'a wrong password is tried once, until the login changes (sessions: %s)',
  async (sessionsOnly) => {
    const bmc = await newBmc({ faults: { lockoutAfter: 3, sessionsOnly } });
    const caller = callerOf(bmc);
    for (let attempt = 0; attempt < 5; attempt++) {
      const problem = await problemOf(readPower(caller({ login: { ...login, password: `${PASSWORD}!` } })));
      expect(problem.reason).toBe('BmcLoginRefused');
      expect(JSON.stringify([problem, caller.stored])).not.toContain('marker');
    }
    expect(bmc.account.failedLogins).toBe(1);
    expect(await readPower(caller({ login: { ...login, revision: '2' } }))).toBe('Off');
    expect(caller.stored.refusedLogin).toBeUndefined();
  },
);

test('a session that has expired is opened again', async () => {
  const bmc = await newBmc({ faults: { sessionsOnly: true } });
  bmc.intercept = ({ method }, answer) => (
    method === 'PATCH' && (bmc.account.sessions.clear(), delete bmc.intercept),
    answer()
  );
  await powerOn(callerOf(bmc)(), wish(bmc));
  expect([bmc.machine.starts, bmc.account.sessions.size]).toEqual([['Pxe'], 0]);
});

test('the power is cut only after the grace, which a retry does not renew', async () => {
  const bmc = await newBmc({ on: true, faults: { ignoresShutdown: true } });
  const caller = callerOf(bmc);
  bmc.intercept = (_, answer) => (bmc.calls.length > 20 ? 'drop' : answer());
  expect(await problemOf(powerOff(caller(), wish(bmc)))).toMatchObject({ kind: 'fault' });
  expect(resetsOf(bmc)).toEqual(['GracefulShutdown']);
  delete bmc.intercept;
  caller.stored.operation!.since = new Date(Date.now() - 300_000).toISOString();
  await powerOff(caller(), wish(bmc));
  expect(resetsOf(bmc)).toEqual(['GracefulShutdown', 'ForceOff']);
});

test('an attempt that was given up for dead does not cut the machine that its successor started', async () => {
  const bmc = await newBmc({ on: true });
  const caller = callerOf(bmc);
  const late = caller();
  late.recorded = (await readPower(caller()), caller.stored);
  await powerCycle(caller(), wish(bmc));
  await expect(powerCycle(late, wish(bmc))).rejects.toThrow('taken over');
  expect(resetsOf(bmc)).toEqual(['GracefulShutdown', 'On']);
});

test('a machine that started unseen and went off is not started again', async () => {
  const bmc = await newBmc();
  const caller = callerOf(bmc);
  bmc.intercept = ({ method }, answer) => answer().then((answered) => (method === 'POST' ? 'drop' : answered));
  await problemOf(powerOn(caller(), wish(bmc)));
  bmc.machine.on = false;
  expect(await problemOf(powerOn(caller(), { ...wish(bmc), switchMs: 0 }))).toMatchObject({ reason: 'MachineWentOff' });
  expect(bmc.machine.starts).toEqual(['Pxe']);
});

test.for([
  ['a task fails', 'BmcRefused', (bmc: SimulatedBmc) => (bmc.faults.tasks = 'Exception')],
  ['the power never comes', 'PowerStuck', (bmc: SimulatedBmc) => (bmc.faults.slowPower = Infinity)],
  [
    'the override is not kept',
    'BmcBootNotSet',
    (bmc: SimulatedBmc) => (bmc.intercept = ({ method }, answer) => (method === 'PATCH' ? { status: 204 } : answer())),
  ],
] as const)('when %s, it says so', async ([, reason, spoil]) => {
  const bmc = await newBmc();
  spoil(bmc);
  expect(await problemOf(powerOn(callerOf(bmc)(), { ...wish(bmc), switchMs: 0 }))).toMatchObject({ reason });
  expect(bmc.machine.starts).toEqual([]);
});

const info = { MessageId: 'Base.1.8.PasswordChangeRequired', Message: PASSWORD };
test.for<[Answer, string]>([
  [{ status: 200, body: 'x'.repeat(3e6) }, 'more than 2 MiB'],
  [{ status: 200 }, 'without a valid JSON object'],
  [{ status: 200, body: { Members: [], 'Members@odata.nextLink': '/redfish/v1/Systems' } }, 'more than 256'],
  [{ status: 200, body: { Members: [] } }, 'cannot switch any System'],
  [{ status: 403, body: { error: { message: PASSWORD, '@Message.ExtendedInfo': info } } }, 'first password'],
  [{ status: 308, headers: { location: '/redfish/v1/Systems' } }, '(308)'],
])('a bad answer is named, and none of its text is quoted: %#', async ([bad, cause]) => {
  const bmc = await newBmc({ tls: undefined });
  bmc.intercept = ({ path }, answer) => (path.endsWith('/Systems') ? bad : answer());
  const said = JSON.stringify(await problemOf(readPower(callerOf(bmc)())));
  expect(said).toContain(cause);
  expect(said).not.toContain('marker');
});

test('neither a link nor a redirect takes the login to another address', async () => {
  const [bmc, other] = [await newBmc(), await newBmc()];
  const location = other.address + other.systemPath;
  for (const bad of [
    { status: 307, headers: { location } },
    { status: 200, body: { Members: [{ '@odata.id': location }] } },
  ]) {
    bmc.intercept = ({ path }, answer) => (path.endsWith('/Systems') ? bad : answer());
    await expect(readPower(callerOf(bmc)())).rejects.toThrow('links to another address');
  }
  expect(other.calls).toEqual([]);
});

test('of several Systems, the address must name one', async () => {
  const resources = simulatedResources();
  const [one, two] = ['/redfish/v1/Systems/1', '/redfish/v1/Systems/2'];
  resources.set(two, { ...resources.get(one), UUID: null, PowerState: null });
  resources.set('/redfish/v1/Systems', { Members: [{ '@odata.id': one }], 'Members@odata.nextLink': '/more' });
  resources.set('/more', { Members: [{ '@odata.id': two }] });
  const bmc = await newBmc({ resources });
  await expect(readPower(callerOf(bmc)())).rejects.toThrow(`several Systems: ${one}, ${two}`);
  expect(await identifyMachine(callerOf(bmc)({ address: bmc.address + two }))).toEqual({
    power: 'Unknown',
    macAddresses: [],
  });
});

test('a silent BMC ends at the deadline, and callers take turns', async () => {
  const bmc = await newBmc({ tls: undefined });
  await Promise.all(Array.from({ length: 8 }, () => readPower(callerOf(bmc)())));
  expect(bmc.mostAtOnce).toBe(1);
  bmc.intercept = () => new Promise(() => undefined);
  const service = new RedfishService({ ...parseBmcAddress(bmc.address), ...login, trust: 'none', timeoutMs: 50 });
  expect(await problemOf(service.root())).toMatchObject({
    kind: 'fault',
    message: expect.stringContaining('TIMEDOUT'),
  });
});

test.for([
  ['bmc.example', { origin: 'https://bmc.example' }],
  [' HTTPS://bmc.example:443/redfish/v1/\n', { origin: 'https://bmc.example' }],
  ['redfish+http://[fd00::1]:8000', { origin: 'http://[fd00::1]:8000' }],
  ['redfish-virtualmedia://b/redfish/v1/Systems/1/', { origin: 'https://b', system: '/redfish/v1/Systems/1' }],
] as const)('the address %j', ([text, address]) => {
  expect(parseBmcAddress(text)).toEqual(address);
});

test.for(['', 'ipmi://b', 'https://admin:marker@b', 'https://b/login.html', 'https:///b', 'b?marker', 'b:99999'])(
  'the address %j is refused, and not quoted',
  (text) => expect(() => parseBmcAddress(text)).toThrow(/^The BMC's address(?!.*marker)/),
);

test('any text is an address or a problem', () => {
  const pieces = fc.array(fc.constantFrom(...'https redfish :// : / b . [ ] @ % \\ 1 /redfish/v1/Systems/'.split(' ')));
  fc.assert(
    fc.property(pieces, (parts) => {
      try {
        expect(parseBmcAddress(parts.join('')).origin).toMatch(/^https?:\/\/[^/@]+$/);
      } catch (error) {
        if (!isProblem(error, 'InvalidBmcAddress')) throw error;
      }
    }),
    { seed: 1, numRuns: 1000 },
  );
});

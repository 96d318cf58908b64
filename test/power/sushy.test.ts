/** Checks the simulator with a client that is not ours. */
import { execFile, spawnSync } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { expect, test } from 'vitest';
import { tempDir } from '../oci/setup.js';
import { hasUpstream, NO_UPSTREAM } from '../support/upstream.js';
import { certificates, DUMPS, newBmc, readDump } from './rack.js';

const PYTHON = '/usr/bin/python3';
const hasSushy = spawnSync(PYTHON, ['-c', 'import sushy']).status === 0;

const SCRIPT = `
import sys, sushy
address, path, ca = sys.argv[1:]
service = sushy.Sushy(address + '/redfish/v1', username='admin', password='secret', verify=ca)
assert path in service.get_system_collection().members_identities
system = service.get_system(path)
print(system.uuid, system.power_state.value)
system.reset_system(sushy.ResetType.FORCE_OFF)
system.refresh()
system.set_system_boot_options(sushy.BootSource.PXE, enabled=sushy.BootSourceOverrideEnabled.ONCE)
system.refresh()
print(system.power_state.value, system.boot.target.value, system.boot.enabled.value)
system.reset_system(sushy.ResetType.ON)
system.refresh()
print(system.power_state.value, system.boot.enabled.value)
`;

test.for(['its own resources', ...Object.keys(DUMPS)])(
  'sushy boots a machine from the network: %s',
  async (dump, { skip }) => {
    skip(!hasSushy, "Debian's python3-sushy is not installed");
    skip(!hasUpstream, NO_UPSTREAM);
    const resources = dump in DUMPS ? readDump(dump) : undefined;
    const bmc = await newBmc({ resources, on: true, password: 'secret', tls: certificates.issued });
    const ca = join(tempDir(), 'ca.crt');
    writeFileSync(ca, certificates.ca.cert);
    const { stdout } = await promisify(execFile)(PYTHON, ['-c', SCRIPT, bmc.address, bmc.systemPath, ca], { env: {} });
    expect(stdout).toBe(`${bmc.machine.uuid} On\nOff Pxe Once\nOn Disabled\n`);
    expect([bmc.machine.stops, bmc.machine.starts]).toEqual([['forced'], ['Pxe']]);
  },
);

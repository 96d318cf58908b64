import { relative } from 'node:path';
import {
  createGuestsNamespace,
  reportInfrastructure,
  reportMachines,
  seedCluster,
} from '../../sandbox/ibmcloud/index.js';
import { table } from '../../starters/cli/terminal.js';
import { examplePath, heading, slipway, type Tour } from '../tour/tour.js';

export async function showPowerVS(tour: Tour): Promise<void> {
  heading(
    'powervs: an OpenShift cluster gets its records, rules and key from a SIMULATED IBM Cloud that keeps failing',
  );
  const { ibmCloud } = tour.stack;
  const cluster = seedCluster(ibmCloud.account, { infraID: 'harbour-x7k2p', baseDomain: 'example.com' });
  await createGuestsNamespace(tour.kube);
  await Promise.all([reportInfrastructure(tour.kube, cluster), reportMachines(tour.kube, cluster)]);

  ibmCloud.inject('429', /^POST .*dns_records/);
  ibmCloud.inject('dropped', /^POST .*tcp-22"/);
  ibmCloud.inject('revoked-token', /^POST .*tcp-6443"/);
  ibmCloud.inject('500', /^POST .*sshkeys/);
  ibmCloud.inject('html-502', /^POST .*sshkeys/);
  ibmCloud.inject('busy', /^POST .*members/);
  const dir = relative(process.cwd(), examplePath('powervs')) || '.';
  await slipway(tour, ['powervs', 'provision', '--dir', dir, '--backoff', '1s', '--timeout', '5m']);

  const faults = ibmCloud.log.flatMap(({ fault, line }) =>
    fault ? [[fault, line.replace(/ \/\S*\//, ' …/').slice(0, 70)]] : [],
  );
  console.log(`\n${table([['INJECTED', 'AT'], ...faults])}`);
  const rules = cluster.vpc.rules.filter(({ name }) => name.startsWith('slipway-'));
  console.log(
    `\nThe simulator now holds ${cluster.zone.records.length} records, ${rules.length} rules of ours and ${ibmCloud.account.keys.length} SSH key.`,
  );
}

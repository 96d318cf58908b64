import { readdirSync, readFileSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';

export type Resource = Record<string, unknown>;

/** By path, with no slash at the end. */
export type Resources = Map<string, Resource>;

/** A dump in DMTF's mockup format, where the body of `URI` is in `URI/index.json`. */
export function readMockup(dir: string): Resources {
  const files = readdirSync(dir, { recursive: true, encoding: 'utf8' }).filter(
    (file) => basename(file) === 'index.json',
  );
  return new Map(files.map((file) => [`/${dirname(file)}`, JSON.parse(readFileSync(join(dir, file), 'utf8'))]));
}

/** The least that a client needs, under a name that says what it is. */
export function simulatedResources(): Resources {
  const [root, systems, system] = ['/redfish/v1', '/redfish/v1/Systems', '/redfish/v1/Systems/1'] as const;
  const resources = {
    [root]: {
      Id: 'RootService',
      Name: 'Simulated BMC',
      Vendor: 'slipway (simulated)',
      RedfishVersion: '1.6.0',
      Systems: { '@odata.id': systems },
      Links: { Sessions: { '@odata.id': `${root}/SessionService/Sessions` } },
    },
    [systems]: { Name: 'Simulated machines', Members: [{ '@odata.id': system }], 'Members@odata.count': 1 },
    [system]: {
      Id: '1',
      Name: 'Simulated machine',
      Manufacturer: 'slipway (simulated)',
      UUID: crypto.randomUUID(),
      Boot: {
        BootSourceOverrideEnabled: 'Disabled',
        BootSourceOverrideTarget: 'None',
        'BootSourceOverrideTarget@Redfish.AllowableValues': ['None', 'Pxe', 'Hdd', 'UefiHttp'],
      },
      Actions: {
        '#ComputerSystem.Reset': {
          target: `${system}/Actions/ComputerSystem.Reset`,
          'ResetType@Redfish.AllowableValues': ['On', 'ForceOff', 'GracefulShutdown', 'ForceRestart'],
        },
      },
    },
  };
  return new Map(Object.entries(resources).map(([path, body]) => [path, { '@odata.id': path, ...body }]));
}

/** What lies under those keys, if anything. */
export function dig<T = Resource>(resource: unknown, ...keys: string[]): T | undefined {
  return keys.reduce((value, key) => (value as Resource | undefined)?.[key], resource) as T | undefined;
}

import { z } from 'zod';
import { blocked, fault, isProblem } from '../../api/problem.js';
import { link, printable, type RedfishService } from './service.js';

const powerStates = ['On', 'Off', 'PoweringOn', 'PoweringOff', 'Paused', 'Unknown'] as const;
export type PowerState = (typeof powerStates)[number];

/** The resets that do no harm when they arrive twice. `ForceRestart` and `PowerCycle` are left out for that reason. */
export type Reset = 'On' | 'GracefulShutdown' | 'ForceOff';

export interface NetworkBoot {
  target: 'Pxe' | 'UefiHttp';
  /** For `UefiHttp`, on a BMC that takes one. Otherwise DHCP must give it. */
  url?: string;
}

const text = z.string().nullish();
const choices = z.array(z.string()).optional();
const boot = z.object({
  BootSourceOverrideTarget: text,
  BootSourceOverrideEnabled: text,
  BootSourceOverrideMode: text,
  HttpBootUri: text,
  'BootSourceOverrideTarget@Redfish.AllowableValues': choices,
});
const bootable = z.object({ Boot: boot.optional() });
const powered = z.object({ PowerState: z.enum(powerStates).catch('Unknown') });
const reset = z.object({
  target: z.string(),
  'ResetType@Redfish.AllowableValues': choices,
  '@Redfish.ActionInfo': z.string().optional(),
});
const system = bootable.extend({
  UUID: text,
  Manufacturer: text,
  EthernetInterfaces: link.nullish(),
  Actions: z.object({ '#ComputerSystem.Reset': reset.optional() }).optional(),
  '@Redfish.Settings': z.object({ SettingsObject: link.optional() }).optional(),
});
const actionInfo = z.object({ Parameters: z.array(z.object({ Name: z.string(), AllowableValues: choices })) });

interface Found {
  path: string;
  facts: z.output<typeof system>;
  reset: z.output<typeof reset>;
}

/** The System at `path`, or else the only one whose power can be switched. */
export async function findSystem(service: RedfishService, path?: string): Promise<ComputerSystem> {
  const found: Found[] = [];
  for (const each of path ? [path] : await service.members((await service.root()).Systems)) {
    const facts = await service.read(each, system);
    const action = facts.Actions?.['#ComputerSystem.Reset'];
    if (action) found.push({ path: each, facts, reset: action });
  }
  const [only, another] = found;
  if (only && !another) return new ComputerSystem(service, only);
  const paths = found.slice(0, 8).map((each) => printable(each.path));
  throw only
    ? blocked('BmcSystemAmbiguous', `The BMC ${service.origin} has several Systems: ${paths.join(', ')}`, {
        fix: 'Add the path of one to the address.',
      })
    : blocked('BmcSystemMissing', `The BMC ${service.origin} cannot switch ${path ?? 'any System'}`, {
        fix: 'Correct the address.',
      });
}

/** One machine, as its BMC shows it. */
export class ComputerSystem {
  /** In lower case. Undefined if the BMC has none, or a placeholder. */
  readonly uuid: string | undefined;
  readonly #service: RedfishService;
  readonly #found: Found;
  #resets?: string[];
  #overridePath?: string;

  constructor(service: RedfishService, found: Found) {
    const uuid = found.facts.UUID?.trim().toLowerCase() ?? '';
    this.uuid = z.guid().safeParse(uuid).success && !/^([0-]+|[f-]+)$/.test(uuid) ? uuid : undefined;
    this.#service = service;
    this.#found = found;
  }

  async power(): Promise<PowerState> {
    return (await this.#service.read(this.#found.path, powered)).PowerState;
  }

  /** In lower case, without the machine's link to its BMC. */
  async macAddresses(): Promise<string[]> {
    const { EthernetInterfaces: collection } = this.#found.facts;
    const addresses = new Set<string>();
    for (const path of collection ? await this.#service.members(collection) : []) {
      if (/\/ToManager\/?$/.test(path)) continue;
      const { MACAddress: address } = await this.#service.read(path, z.object({ MACAddress: text }));
      if (address) addresses.add(address.toLowerCase());
    }
    return [...addresses];
  }

  /** A BMC that lists no choices is taken to offer all. */
  async offers(type: Reset): Promise<boolean> {
    const { 'ResetType@Redfish.AllowableValues': listed, '@Redfish.ActionInfo': info } = this.#found.reset;
    if (!this.#resets && !listed && info) {
      const { Parameters: parameters } = await this.#service.read(info, actionInfo);
      this.#resets = parameters.find(({ Name }) => Name === 'ResetType')?.AllowableValues;
    }
    this.#resets ??= listed ?? [];
    return this.#resets.length === 0 || this.#resets.includes(type);
  }

  /** Asks for the change, which may take minutes to show in `power`. */
  async reset(type: Reset): Promise<void> {
    const ResetType = type === 'On' && !(await this.offers('On')) ? 'ForceOn' : type;
    const wanted = type === 'On' ? 'On' : 'Off';
    try {
      await this.#service.post(this.#found.reset.target, { ResetType }, `switch the power (${ResetType})`);
    } catch (error) {
      // Many refuse to go where they already are.
      if (!isProblem(error, 'BmcBusy', 'BmcRefused') || !(await this.power()).endsWith(wanted)) throw error;
    }
  }

  /** Throws if the BMC says that the machine cannot boot this way. Sends nothing. */
  checkBoot({ target }: NetworkBoot): void {
    const { Boot, '@Redfish.Settings': settings } = this.#found.facts;
    if ((Boot ?? settings) && (Boot?.['BootSourceOverrideTarget@Redfish.AllowableValues']?.includes(target) ?? true))
      return;
    throw blocked('BmcBootUnsupported', `The BMC ${this.#service.origin} does not offer the boot source ${target}`, {
      fix: 'Use another way to boot, or turn this one on in the firmware.',
    });
  }

  /** Makes the next start, and only that one, a boot from the network. Some BMCs allow it only while the power is off. */
  async bootOnce(wanted: NetworkBoot): Promise<void> {
    const { Boot: offered, Manufacturer } = this.#found.facts;
    const vendor = `${(await this.#service.root()).Vendor} ${Manufacturer}`;
    const mode = offered?.BootSourceOverrideMode;
    const Boot = {
      BootSourceOverrideTarget: wanted.target,
      BootSourceOverrideEnabled: 'Once',
      // These two want the mode. iLO refuses it, and on Dell it starts a configuration job.
      ...(mode && /\bAMI\b/.test(vendor) && { BootSourceOverrideMode: mode }),
      ...(mode && /supermicro/i.test(vendor) && { BootSourceOverrideMode: 'UEFI' }),
      ...(wanted.target === 'UefiHttp' && offered?.HttpBootUri !== undefined && { HttpBootUri: wanted.url }),
    };
    await this.#service.patch(await this.#whereToOverride(), { Boot }, 'set the network boot');
    if (await this.willBoot(wanted)) return;
    throw fault('BmcBootNotSet', `The BMC ${this.#service.origin} accepted the network boot, but does not show it`, {
      fix: "If it lasts, look for a pending job in the BMC's queue.",
    });
  }

  /** Whether the override is set, and not used up. Some services show `Once` as `Continuous`. */
  async willBoot({ target }: NetworkBoot): Promise<boolean> {
    for (const path of new Set([await this.#whereToOverride(), this.#found.path])) {
      const { Boot } = await this.#service.read(path, bootable);
      const enabled = Boot?.BootSourceOverrideEnabled;
      if (Boot?.BootSourceOverrideTarget === target && (enabled === 'Once' || enabled === 'Continuous')) return true;
    }
    return false;
  }

  /** The Settings object, but only if it has the override's keys. */
  async #whereToOverride(): Promise<string> {
    const settings = this.#found.facts['@Redfish.Settings']?.SettingsObject;
    if (settings && !this.#overridePath) {
      const { Boot } = await this.#service.read(settings, bootable);
      if (Boot?.BootSourceOverrideTarget !== undefined) this.#overridePath = settings;
    }
    return (this.#overridePath ??= this.#found.path);
  }
}

import { hashOf } from '../../clients/hash.js';
import { Account } from './account.js';
import { refusal, type Answer, type BmcFaults, type Call } from './faults.js';
import { SimulatedMachine, type PowerHooks } from './machine.js';
import { dig, simulatedResources, type Resource, type Resources } from './resources.js';

export interface ServiceOptions extends PowerHooks {
  username: string;
  password: string;
  /** Default: a small BMC of its own. The first System with a Reset action comes alive. */
  resources?: Resources;
  /** Default: the System's. */
  uuid?: string;
  /** Default: off. */
  on?: boolean;
  faults?: BmcFaults;
}

const resetKeys = ['Actions', '#ComputerSystem.Reset'];
const targetKey = 'BootSourceOverrideTarget';

/** Answers Redfish calls from static resources, with one System's state laid over them. */
export class SimulatedService {
  readonly machine: SimulatedMachine;
  readonly account: Account;
  readonly faults: BmcFaults;
  readonly systemPath: string;
  readonly #resources: Resources;
  readonly #system: Resource;
  readonly #overridePath: string;
  /** How often each task has been looked at. */
  readonly #tasks = new Map<string, number>();

  constructor({ resources = simulatedResources(), faults, ...options }: ServiceOptions) {
    const found = [...resources].find(([, resource]) => dig(resource, ...resetKeys));
    if (!found) throw new Error('The simulated BMC needs a System with the action #ComputerSystem.Reset');
    [this.systemPath, this.#system] = found;
    this.#resources = resources;
    this.faults = { ...faults };
    this.account = new Account(options.username, options.password, this.faults);
    const uuid = options.uuid ?? String(this.#system.UUID);
    this.machine = new SimulatedMachine(uuid, options.on ?? false, this.faults, options);
    const settings = dig<string>(this.#system, '@Redfish.Settings', 'SettingsObject', '@odata.id') ?? '';
    this.#overridePath = dig(resources.get(settings), 'Boot', targetKey) ? settings : this.systemPath;
  }

  async answer(call: Call): Promise<Answer> {
    const { method, path, headers } = call;
    const root = this.#resources.get('/redfish/v1');
    if (this.faults.refusesEncoding && headers['accept-encoding']) return refusal(406, 'HeaderInvalid');
    if (method === 'GET' && path === '/redfish/v1') return { status: 200, body: root };
    if (method === 'POST' && path === dig<string>(root, 'Links', 'Sessions', '@odata.id'))
      return this.account.logIn(call);
    const refused = this.account.check(call);
    if (refused) return refused;

    if (method === 'GET') return this.#tasks.has(path) ? this.#task(path) : this.#read(path);
    if (method === 'DELETE') return this.account.logOut(call);
    if (call.body === undefined) return refusal(400, 'MalformedJSON');
    const isReset = method === 'POST' && path === dig<string>(this.#system, ...resetKeys, 'target');
    if (!isReset && method !== 'PATCH') return refusal(405, 'OperationNotAllowed');
    const fails = this.faults.tasks === 'Exception';
    const answer = fails ? undefined : isReset ? await this.#reset(call) : this.#patch(call);
    if (answer || !this.faults.tasks) return answer ?? { status: 204 };
    const location = `/redfish/v1/TaskService/Tasks/${this.#tasks.size}`;
    this.#tasks.set(location, 0);
    return { status: 202, headers: { location, 'retry-after': '0' } };
  }

  async #read(path: string): Promise<Answer> {
    const resource = this.#resources.get(path);
    if (!resource) return refusal(404, 'ResourceMissingAtURI');
    if (path !== this.systemPath && path !== this.#overridePath) return { status: 200, body: resource };
    const { machine } = this;
    const live = path === this.systemPath && { UUID: machine.uuid, PowerState: await machine.readPower() };
    const etag = this.#etag();
    const body = { ...resource, ...live, '@odata.etag': etag, Boot: { ...dig(resource, 'Boot'), ...machine.override } };
    return { status: 200, headers: etag ? { etag } : {}, body };
  }

  #etag(): string | undefined {
    const dumped = dig<string>(this.#system, '@odata.etag');
    const weak = this.faults.etags === 'strong' || dumped?.startsWith('W/');
    return (dumped ?? this.faults.etags) && `${weak ? 'W/' : ''}"${hashOf([this.machine.override, this.machine.on])}"`;
  }

  #task(path: string): Answer {
    const looks = this.#tasks.get(path) ?? 0;
    this.#tasks.set(path, looks + 1);
    const TaskState = looks === 0 ? 'Running' : this.faults.tasks;
    return { status: looks === 0 ? 202 : 200, body: { '@odata.id': path, Id: path.split('/').at(-1), TaskState } };
  }

  async #reset({ headers, body }: Call): Promise<Answer | undefined> {
    const type = dig<string>(body, 'ResetType') ?? '';
    const info = this.#resources.get(dig<string>(this.#system, ...resetKeys, '@Redfish.ActionInfo') ?? '');
    const allowed =
      dig<string[]>(this.#system, ...resetKeys, 'ResetType@Redfish.AllowableValues') ??
      dig<string[]>(info, 'Parameters', '0', 'AllowableValues');
    if (headers['if-match']) return refusal(412, 'PreconditionFailed');
    return allowed?.includes(type) === false ? refusal(400, 'ActionParameterNotSupported') : this.machine.reset(type);
  }

  #patch({ path, headers, body }: Call): Answer | undefined {
    const { etags, bootMode, lockedWhileOn, keepsOverride } = this.faults;
    const sent = headers['if-match'];
    const expected = etags === 'strong' ? this.#etag()?.slice(2) : this.#etag();
    if (path !== this.#overridePath) return refusal(400, 'PropertyNotWritable');
    if (!sent && (etags === 'required' || etags === 'strong')) return refusal(428, 'PreconditionRequired');
    if (sent && (etags === 'refused' || sent !== expected)) return refusal(412, 'PreconditionFailed');
    if (lockedWhileOn && this.machine.on) return refusal(400, 'UnableToModifyDuringSystemPOST');

    const offered = dig(this.#system, 'Boot') ?? {};
    const boot = dig<Record<string, string>>(body, 'Boot') ?? {};
    for (const [key, value] of Object.entries(boot)) {
      if (!(key in offered)) return refusal(400, 'PropertyUnknown');
      const allowed = dig<string[]>(offered, `${key}@Redfish.AllowableValues`);
      if (allowed?.includes(value) === false) return refusal(400, 'PropertyValueNotInList');
    }
    const { BootSourceOverrideMode: mode, ...override } = boot;
    if (bootMode === 'refused' && mode) return refusal(400, 'UnsupportedOperation');
    if (bootMode === 'required' && !(mode && boot.BootSourceOverrideEnabled)) return refusal(400, 'PropertyMissing');
    if (keepsOverride && override.BootSourceOverrideEnabled === 'Once')
      override.BootSourceOverrideEnabled = 'Continuous';
    Object.assign(this.machine.override, override);
    return undefined;
  }
}

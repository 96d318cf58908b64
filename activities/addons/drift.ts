/** Whether a live object has left its manifest, told from who manages which field. Pure. */
import type { KubeObject, Manifest } from '../../api/kubernetes.js';

/** Kubernetes' `FieldsV1`: `f:NAME` for a field, `k:KEYS` for an item of a keyed list, `v:VALUE` for one of a set. */
interface Fields {
  [step: string]: Fields;
}

interface Management {
  manager?: string;
  subresource?: string;
  fieldsV1?: Fields;
}

type Mapping = Record<string, unknown>;

const isMapping = (value: unknown): value is Mapping =>
  typeof value === 'object' && value !== null && !Array.isArray(value);

function managersOf({ metadata }: KubeObject): Management[] {
  return (metadata as { managedFields?: Management[] }).managedFields ?? [];
}

/** The manifest without what is a controller's to set. */
export function withoutControlled(manifest: Manifest, live: KubeObject | undefined): Manifest {
  const controllers = (live ? managersOf(live) : []).filter(
    ({ manager = '' }) => !/^(kubectl|helm|slipway)/.test(manager),
  );
  const isTaken = (field: string, among = controllers): boolean =>
    among.some(({ fieldsV1 }) => JSON.stringify(fieldsV1 ?? {}).includes(JSON.stringify(`f:${field}`)));
  const { kind, spec, data, webhooks } = manifest;
  const kept = { ...manifest };
  if (kind === 'ClusterRole' && manifest.aggregationRule) delete kept.rules;
  const scalers = controllers.filter(({ subresource }) => subresource === 'scale');
  if (isMapping(spec) && isTaken('replicas', scalers)) kept.spec = { ...spec, replicas: undefined };
  if (kind === 'Secret' && isMapping(data))
    kept.data = Object.fromEntries(Object.entries(data).filter(([key, value]) => value || !isTaken(key)));
  // Some webhooks are installed to fail open, and their controller closes them once they answer.
  if (kind.endsWith('WebhookConfiguration') && Array.isArray(webhooks))
    kept.webhooks = webhooks.map((hook: unknown) => {
      if (!isMapping(hook)) return hook;
      const step = `k:${JSON.stringify({ name: hook.name })}`;
      const isClosed = controllers.some(({ fieldsV1 }) => fieldsV1?.['f:webhooks']?.[step]?.['f:failurePolicy']);
      return isClosed ? { ...hook, failurePolicy: undefined } : hook;
    });
  if (!isTaken('caBundle')) return kept;
  return JSON.parse(
    JSON.stringify(kept, (key, value: unknown) => (key === 'caBundle' ? undefined : value)),
  ) as Manifest;
}

/**
 * Whoever changes or removes a field takes it from the manager that applied it. So a value that differs while `manager`
 * still has it is the server's own spelling of it, such as `500m` for `0.5`, or an admission webhook's doing.
 */
export function hasDrifted(manifest: Manifest, live: KubeObject, manager: string): boolean {
  const own = managersOf(live).find((each) => each.manager === manager && !each.subresource);
  return differs(manifest, live, own?.fieldsV1);
}

function differs(wanted: unknown, live: unknown, owned: Fields | undefined): boolean {
  if (wanted === null || wanted === undefined) return false;
  if (isMapping(wanted)) {
    const found = isMapping(live) ? live : {};
    return Object.entries(wanted).some(([key, value]) => differs(value, found[key], owned?.[`f:${key}`]));
  }
  // The server leaves out what is false, zero or empty.
  if (!Array.isArray(wanted)) return !owned && wanted !== live && (Boolean(wanted) || live !== undefined);

  const items: unknown[] = Array.isArray(live) ? live : [];
  const steps = Object.keys(owned ?? {}).filter((step) => step !== '.');
  if (owned && steps.length === 0 && items.length === wanted.length) return false;
  if (steps.length === 0)
    return items.length !== wanted.length || wanted.some((item, index) => differs(item, items[index], undefined));
  return wanted.some((item: unknown) => {
    if (!isMapping(item)) return !items.includes(item);
    // A key that the manifest leaves out, such as a port's protocol, has its default.
    return !steps.some((step) => {
      const keys = Object.entries(JSON.parse(step.slice(2)) as Mapping);
      if (keys.some(([key, value]) => (item[key] ?? value) !== value)) return false;
      const found = items.find((each) => isMapping(each) && keys.every(([key, value]) => each[key] === value));
      return found !== undefined && !differs(item, found, owned?.[step]);
    });
  });
}

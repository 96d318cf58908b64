export const lifecycles = ['catalog', 'pxe', 'powervs', 'tenant', 'node', 'site', 'clustercatalog'] as const;

export type Lifecycle = (typeof lifecycles)[number];

/** Where workflows start. Every worker polls it. */
export const workflowQueue = 'slipway';

/** Where a lifecycle's activities run. Only workers that enable it, and so hold its rights and keys, poll it. */
export function activityQueue(lifecycle: Lifecycle): string {
  return `slipway-${lifecycle}`;
}

export function isLifecycle(name: string): name is Lifecycle {
  return (lifecycles as readonly string[]).includes(name);
}

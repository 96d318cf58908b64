import type { Config } from './config.js';
import type { Dialect } from './variants.js';

export interface OpenShift {
  fips?: boolean;
}

/** As `butane --raw`: the Ignition config that a MachineConfig would hold, without the rest of it. */
export function withOpenShift(config: Config, openshift: OpenShift, { fipsCipher, warn }: Dialect): Config {
  if (Object.keys(openshift).length > 0) warn('openshift', 'is for a MachineConfig, which Ignition does not apply');
  if (!openshift.fips || !fipsCipher || !config.storage?.luks) return config;
  const luks = config.storage.luks.map(({ options = [], ...volume }) => ({
    ...volume,
    options: options.some((option) => /^(-c$|--cipher(=|$))/.test(option))
      ? options
      : [...options, '--cipher', fipsCipher],
  }));
  return { ...config, storage: { ...config.storage, luks } };
}

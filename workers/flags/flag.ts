import { parseDuration } from '../../api/duration.js';
import { isObjectName } from '../../api/kubernetes.js';
import type { NamespacedRef } from '../../api/targets.js';

/** A worker flag. `cacheDir` is `--cache-dir` and `SLIPWAY_CACHE_DIR`. */
export interface Flag<T> {
  /** What `--help` shows for the value. A flag without one is a switch. */
  value?: string;
  help: string;
  default?: string;
  /** The flag may be repeated; `parse` gets the values joined by commas. */
  repeatable?: boolean;
  /** Gets '' when the flag is not given and has no default. Throws an Error that says what a right value is. */
  parse(this: void, text: string): T;
}

export type SettingsOf<Flags> = { [Name in keyof Flags]: Flags[Name] extends Flag<infer T> ? T : never };

export function optional<T>(parse: (text: string) => T): (text: string) => T | undefined {
  return (given) => (given === '' ? undefined : parse(given));
}

export function listOf<T>(parse: (text: string) => T): (text: string) => T[] {
  return (given) => [...new Set(given.split(',').map((item) => item.trim()))].filter(Boolean).map(parse);
}

export function oneOf<const T extends string>(...choices: readonly T[]): (text: string) => T {
  return (given) => choices.find((choice) => choice === given) ?? wrong(`one of ${choices.join(', ')}`);
}

export function text(given: string): string {
  return given;
}

export function onOrOff(given: string): boolean {
  if (/^(true|1|yes|on)$/i.test(given)) return true;
  return /^(false|0|no|off|)$/i.test(given) ? false : wrong('true or false');
}

export function duration(given: string): number {
  return parseDuration(given) || wrong('a duration such as 30s, 5m or 1h30m');
}

export function positiveNumber(given: string): number {
  return Number(given) > 0 ? Number(given) : wrong('a number above 0');
}

export function name(given: string): string {
  return isObjectName(given) ? given : wrong('a Kubernetes name, in lower case');
}

export function namespacedName(given: string): NamespacedRef {
  const [namespace = '', object = '', ...rest] = given.split('/');
  return isObjectName(namespace) && isObjectName(object) && rest.length === 0
    ? { namespace, name: object }
    : wrong('NAMESPACE/NAME');
}

export interface Address {
  /** Undefined for every interface, IPv4 and IPv6. */
  host?: string;
  port: number;
}

/** `HOST:PORT`, `[IPV6]:PORT`, or `:PORT` for every interface. */
export function address(given: string): Address {
  const [, bracketed, plain, port] = /^(?:\[([\da-fA-F:.]+)\]|([^:[\]/\s]*)):(\d{1,5})$/.exec(given) ?? [];
  if (port === undefined || Number(port) > 65_535) wrong('HOST:PORT, such as 127.0.0.1:8082');
  return { host: bracketed ?? (plain || undefined), port: Number(port) };
}

export function wrong(expected: string): never {
  throw new Error(`must be ${expected}`);
}

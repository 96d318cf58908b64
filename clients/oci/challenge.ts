export interface Challenge {
  /** In lower case, as are the parameters' names. */
  scheme: string;
  parameters: Map<string, string>;
}

const TOKEN = "[\\w!#$%&'*+.^`|~-]+";
/** A scheme, or `name=value` with the value quoted or bare. Some registries leave a URL bare. */
const ITEM = new RegExp(`(${TOKEN})(?:\\s*=\\s*(?:"((?:[^"\\\\]|\\\\.)*)"|([^\\s,]*)))?`, 'g');

/** Reads `WWW-Authenticate` (RFC 9110, section 11), which may hold several challenges. */
export function parseChallenges(header: string | string[] | undefined): Challenge[] {
  const challenges: Challenge[] = [];
  for (const [, name = '', quoted, bare] of [header ?? []].flat().join(', ').matchAll(ITEM)) {
    const value = quoted?.replace(/\\(.)/g, '$1') ?? bare;
    if (value === undefined) challenges.push({ scheme: name.toLowerCase(), parameters: new Map() });
    else challenges.at(-1)?.parameters.set(name.toLowerCase(), value);
  }
  return challenges;
}

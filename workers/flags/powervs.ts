import { ibmServices, type IbmEndpoints } from '../../api/powervs/names.js';
import { listOf, wrong, type Flag } from './flag.js';

function endpoint(given: string): [string, string] {
  const [, name = '', url = ''] = /^(\w+)=(https?:\/\/[^@?#\s]+)$/.exec(given) ?? [];
  const service = ibmServices.find((each) => each.toLowerCase() === name.toLowerCase());
  return service && URL.canParse(url)
    ? [service, url]
    : wrong(`NAME=URL, where NAME is one of ${ibmServices.join(', ')}`);
}

export const powervsFlags = {
  ibmEndpoint: {
    value: 'NAME=URL',
    help: `another base URL for one of ${ibmServices.join(', ')}; the API key is IC_API_KEY`,
    repeatable: true,
    parse: (given): IbmEndpoints => Object.fromEntries(listOf(endpoint)(given)),
  },
} satisfies Record<string, Flag<unknown>>;

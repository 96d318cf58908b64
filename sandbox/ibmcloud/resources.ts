import { found, pageFrom, Refusal, type SimulatedService } from './routes.js';
import { ACCOUNT_ID } from './state.js';

const filters = ['resource_id', 'name', 'guid', 'resource_group_id'] as const;

export const resourceService: SimulatedService = {
  prefix: '/resources',
  errorBody: ({ code, message, status }) => ({ error_code: code, message, status_code: status }),
  routes: [
    {
      on: 'GET /v2/resource_instances',
      query: [...filters, 'limit', 'start'],
      answer({ account, query }) {
        const listed = account.instances
          .filter(({ state }) => state === 'active' || state === 'provisioning')
          .filter((instance) => filters.every((field) => (query[field] ?? instance[field]) === instance[field]));
        const { items, next } = pageFrom(listed, query);
        return {
          rows_count: items.length,
          next_url: next ? `/v2/resource_instances?start=${next}` : null,
          resources: items,
        };
      },
    },
    {
      on: 'GET /v2/resource_instances/:id',
      answer: ({ account, params }) =>
        found(account.instances.find(({ guid, crn }) => params.id === guid || params.id === crn)),
    },
    {
      on: 'GET /v2/resource_groups',
      query: ['account_id', 'name'],
      answer({ account, query }) {
        if (query.account_id !== ACCOUNT_ID) throw new Refusal(403, 'forbidden', 'The token is not of that account.');
        return { resources: account.groups.filter(({ name }) => (query.name ?? name) === name) };
      },
    },
  ],
};

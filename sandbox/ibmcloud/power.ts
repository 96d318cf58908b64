import { z } from 'zod';
import { found, Refusal, remove, valid, type Call, type SimulatedService } from './routes.js';
import { ACCOUNT_ID, type Account } from './state.js';

const keys = '/pcloud/v1/tenants/:tenant/sshkeys';
const newKey = z.strictObject({ name: z.string().min(1), sshKey: z.string().min(1) });
const keyOf = ({ account, params }: Call): Account['keys'][number] =>
  found(account.keys.find(({ name }) => name === params.name));

export const powerService: SimulatedService = {
  prefix: '/power',
  errorBody: ({ code, message }) => ({ description: message, error: code }),
  check({ account, params, headers }) {
    if (params.tenant !== ACCOUNT_ID) throw new Refusal(403, 'forbidden', 'The token is not of that tenant.');
    if (
      !account.instances.some(
        ({ crn, state }) => crn === headers.crn && crn.includes(':power-iaas:') && state === 'active',
      )
    ) {
      throw new Refusal(403, 'forbidden', 'The CRN header names no workspace.');
    }
  },
  routes: [
    { on: `GET ${keys}`, answer: ({ account }) => ({ sshKeys: account.keys }) },
    { on: `GET ${keys}/:name`, answer: keyOf },
    {
      on: `POST ${keys}`,
      status: 201,
      answer({ account, body }) {
        const key = { ...valid(newKey, body), creationDate: new Date().toISOString() };
        if (account.keys.some(({ name }) => name === key.name))
          throw new Refusal(409, 'conflict', 'The name is taken.');
        account.keys.push(key);
        return key;
      },
    },
    {
      on: `DELETE ${keys}/:name`,
      answer(call) {
        remove(call.account.keys, keyOf(call));
        return {};
      },
    },
  ],
};

import { randomBytes } from 'node:crypto';
import { z } from 'zod';
import { Refusal, valid, type SimulatedService } from './routes.js';
import { ACCOUNT_ID } from './state.js';

const form = z.strictObject({
  grant_type: z.literal('urn:ibm:params:oauth:grant-type:apikey'),
  apikey: z.string(),
  response_type: z.literal('cloud_iam'),
});

/** Trades the one API key for unsigned tokens, and tells `issued` of each. */
export function iamService(apiKey: string, issued: (token: string) => void): SimulatedService {
  return {
    prefix: '/iam',
    errorBody: ({ code, message }) => ({ errorCode: code, errorMessage: message, context: {} }),
    routes: [
      {
        on: 'POST /identity/token',
        answer({ body }) {
          if (valid(form, body).apikey !== apiKey)
            throw new Refusal(400, 'BXNIM0415E', 'Provided API key could not be found.');
          const iat = Math.floor(Date.now() / 1000);
          const parts = [
            { alg: 'RS256', typ: 'JWT' },
            { iat, exp: iat + 3600, account: { bss: ACCOUNT_ID } },
          ];
          const token = [...parts.map((part) => Buffer.from(JSON.stringify(part))), randomBytes(24)]
            .map((part) => part.toString('base64url'))
            .join('.');
          issued(token);
          return {
            access_token: token,
            refresh_token: 'not_supported',
            token_type: 'Bearer',
            expires_in: 3600,
            expiration: iat + 3600,
          };
        },
      },
    ],
  };
}

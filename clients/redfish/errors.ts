import { z } from 'zod';
import { blocked, fault, waiting, type Problem } from '../../api/problem.js';
import type { Reply } from './transport.js';

const message = z.object({ MessageId: z.string().optional() });
const messages = z.union([z.array(message), message.transform((one) => [one])]).catch([]);
const failure = z.object({
  error: z.object({ code: z.string().optional(), '@Message.ExtendedInfo': messages }).optional(),
  Messages: messages,
});

const busy = /^(SYS518|UnableToModifyDuringSystemPOST|ResourceInUse|ServiceTemporarilyUnavailable)$/;

/** What a reply that is no success means. Of the BMC's words only its message IDs are kept: the rest may echo a login. */
export function refusalOf(reply: Reply, origin: string, action: string): Problem {
  const { status } = reply;
  const ids = messageIds(reply.body);
  const text = `The BMC ${origin} refused to ${action} (${[status, ...ids].join(' ')})`;
  if (ids.includes('PasswordChangeRequired'))
    return blocked('BmcLoginRefused', text, { fix: "Change the account's first password, then the Secret's." });
  if (status === 401)
    return blocked('BmcLoginRefused', text, {
      fix: 'Correct the Secret. The login is not tried again meanwhile, since that would lock the account.',
    });
  if (status === 403) return blocked('BmcForbidden', text, { fix: 'Give the account the role Operator.' });
  if (status >= 500 || [408, 409, 412, 429].includes(status) || ids.some((id) => busy.test(id)))
    return fault('BmcBusy', text, { fix: "If it lasts, read the BMC's log.", retryAfterMs: retryAfterMs(reply) });
  return waiting('BmcRefused', text, { fix: "Check the address, and read the BMC's log." });
}

export function invalidAnswer(origin: string, cause: string): Problem {
  return waiting('BmcAnswerInvalid', `The BMC ${origin} ${cause}`, {
    fix: 'Check that the address is that of a Redfish service.',
  });
}

/** At most five minutes, whatever the BMC asks for. */
export function retryAfterMs({ headers }: Reply): number | undefined {
  const asked = headers['retry-after'] ?? '';
  const ms = /^\d+$/.test(asked) ? Number(asked) * 1000 : Date.parse(asked) - Date.now();
  return ms >= 0 ? Math.min(ms, 300_000) : undefined;
}

function messageIds(body: unknown): string[] {
  const { error, Messages = [] } = failure.safeParse(body).data ?? {};
  const ids = [...(error?.['@Message.ExtendedInfo'] ?? []), ...Messages].map(({ MessageId }) => MessageId);
  const names = [...ids, error?.code].flatMap((id) => /\.(\w{1,60})$/.exec(id ?? '')?.[1] ?? []);
  return [...new Set(names)].slice(0, 3);
}

import { request, type Dispatcher } from 'undici';
import { withDeadline } from '../deadline.js';
import { networkErrorCode } from '../http.js';

/** The part of axios's request that the SDK fills in. */
interface AxiosRequest {
  url: string;
  method: string;
  params?: Record<string, string | undefined>;
  headers: { toJSON(): Record<string, string> };
  data?: string;
  signal?: AbortSignal;
}

export type Adapter = (request: AxiosRequest) => Promise<object>;

const TIMEOUT_MS = 60_000;

/**
 * Sends the SDK's requests over our own connections, so that proxies and CAs work as in every other client. It follows
 * no redirect: one would carry the API key to another host.
 */
export function adapterOver(dispatcher: Dispatcher): Adapter {
  async function send(
    { url, method, params = {}, headers, data }: AxiosRequest,
    signal: AbortSignal,
  ): Promise<{ status: number }> {
    const target = new URL(url);
    for (const [name, value] of Object.entries(params)) if (value !== undefined) target.searchParams.set(name, value);
    const answer = await request(target, {
      dispatcher,
      method: method.toUpperCase(),
      headers: { ...headers.toJSON(), 'Accept-Encoding': 'identity' },
      body: data,
      signal,
    });
    const response = { status: answer.statusCode, headers: answer.headers, data: await answer.body.text() };
    return response;
  }

  // The SDK tells the two kinds of failure apart by `request` and `response`.
  return async (given) => {
    const response = await withDeadline(TIMEOUT_MS, given.signal, (signal) => send(given, signal)).catch(
      (error: unknown) => {
        throw Object.assign(new Error('No answer'), { request: true, code: networkErrorCode(error) });
      },
    );
    if (response.status >= 300) throw Object.assign(new Error('Refused'), { response });
    return response;
  };
}

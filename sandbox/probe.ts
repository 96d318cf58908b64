import http from 'node:http';
import https from 'node:https';

/** Whether a GET answers 200. It keeps no connection open, and rejects when there is no answer at all. */
export function answersOk(url: string, options: https.RequestOptions = {}): Promise<boolean> {
  const { get } = url.startsWith('https:') ? https : http;
  return new Promise((resolve, reject) => {
    get(url, { ...options, agent: false, signal: AbortSignal.timeout(5000) }, (response) => {
      response.resume();
      resolve(response.statusCode === 200);
    }).on('error', reject);
  });
}

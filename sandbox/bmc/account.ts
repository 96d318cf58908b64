import { randomUUID } from 'node:crypto';
import { refusal, type Answer, type BmcFaults, type Call } from './faults.js';
import { dig } from './resources.js';

/** The simulated BMC's only account. */
export class Account {
  /** Each session's path, by its token. */
  readonly sessions = new Map<string, string>();
  failedLogins = 0;
  readonly #login: string;
  readonly #faults: BmcFaults;

  constructor(username: string, password: string, faults: BmcFaults) {
    this.#login = `${username}:${password}`;
    this.#faults = faults;
  }

  /** Undefined when the call may go on. */
  check({ headers }: Call): Answer | undefined {
    if (this.sessions.has(String(headers['x-auth-token']))) return undefined;
    const [, basic] = /^Basic (.+)$/.exec(String(headers.authorization)) ?? [];
    const accepted = basic && !this.#faults.sessionsOnly && this.#accepts(Buffer.from(basic, 'base64').toString());
    return accepted ? undefined : this.#challenge();
  }

  logIn({ path, body }: Call): Answer {
    if (!this.#accepts(`${dig<string>(body, 'UserName')}:${dig<string>(body, 'Password')}`)) return this.#challenge();
    if (this.sessions.size >= (this.#faults.sessionLimit ?? Infinity)) return refusal(503, 'RAC0218');
    const [token, location] = [randomUUID(), `${path}/${randomUUID()}`];
    this.sessions.set(token, location);
    return { status: 201, headers: { 'x-auth-token': token, location }, body: { '@odata.id': location } };
  }

  logOut({ path }: Call): Answer {
    const [token = ''] = [...this.sessions].find(([, location]) => location === path) ?? [];
    return this.sessions.delete(token) ? { status: 204 } : refusal(404, 'ResourceMissingAtURI');
  }

  #accepts(login: string): boolean {
    const accepted = login === this.#login && this.failedLogins < (this.#faults.lockoutAfter ?? Infinity);
    this.failedLogins = accepted ? 0 : this.failedLogins + 1;
    return accepted;
  }

  #challenge(): Answer {
    const scheme = this.#faults.sessionsOnly ? 'Session' : 'Basic';
    return refusal(401, 'NoValidSession', { 'www-authenticate': `${scheme} realm="Simulated BMC"` });
  }
}

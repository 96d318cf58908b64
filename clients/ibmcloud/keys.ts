import { z } from 'zod';
import { unlessGone } from './errors.js';
import type { Iam } from './iam.js';
import type { Call, Service } from './service.js';

const key = z.object({ name: z.string(), sshKey: z.string() });

export type SshKey = z.infer<typeof key>;

/** PowerVS SSH keys. They belong to the account, yet every request must name a workspace. */
export class KeyClient {
  readonly #service: Service;
  readonly #iam: Iam;

  constructor(service: Service, iam: Iam) {
    this.#service = service;
    this.#iam = iam;
  }

  async find(workspaceCRN: string, name: string): Promise<SshKey | undefined> {
    return unlessGone(
      this.#service.get(key, { action: `read the SSH key ${name}`, ...(await this.#at(workspaceCRN, name)) }),
    );
  }

  async create(workspaceCRN: string, body: SshKey): Promise<void> {
    await this.#service.post({ action: `create the SSH key ${body.name}`, body, ...(await this.#at(workspaceCRN)) });
  }

  async delete(workspaceCRN: string, name: string): Promise<void> {
    await this.#service.delete({ action: `delete the SSH key ${name}`, ...(await this.#at(workspaceCRN, name)) });
  }

  async #at(workspaceCRN: string, ...rest: string[]): Promise<Pick<Call, 'path' | 'headers'>> {
    return {
      path: ['pcloud', 'v1', 'tenants', await this.#iam.accountId(), 'sshkeys', ...rest],
      headers: { CRN: workspaceCRN },
    };
  }
}

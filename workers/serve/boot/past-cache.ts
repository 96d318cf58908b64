import type { FileHandle } from 'node:fs/promises';

/** Reads a blob from front to back, straight from the registry, for a machine that the cache cannot serve. */
export class PastCache {
  readonly #chunks: AsyncGenerator<Uint8Array>;
  readonly #sentFrom?: FileHandle;
  #reached = 0;

  /** `sentFrom` is the abandoned download, if any, from which the machine has had the first bytes. */
  constructor(chunks: AsyncGenerator<Uint8Array>, sentFrom?: FileHandle) {
    this.#chunks = chunks;
    this.#sentFrom = sentFrom;
  }

  async read(position: number): Promise<Buffer> {
    for (;;) {
      const { value, done } = await this.#chunks.next();
      if (done) throw new Error('the blob ended early');
      const chunk = Buffer.from(value.buffer, value.byteOffset, value.length);
      const sent = chunk.subarray(0, Math.max(0, position - this.#reached));
      if (sent.length > 0) await this.#compare(sent);
      this.#reached += chunk.length;
      if (sent.length < chunk.length) return chunk.subarray(sent.length);
    }
  }

  async close(): Promise<void> {
    await this.#chunks.return(undefined);
  }

  /** Only this download's digest is checked, so what the machine already has must be the same bytes. */
  async #compare(bytes: Buffer): Promise<void> {
    const earlier = await this.#sentFrom?.read(Buffer.alloc(bytes.length), 0, bytes.length, this.#reached);
    if (!earlier?.buffer.equals(bytes)) throw new Error('two downloads of the blob differ');
  }
}

/** SSH's own encoding (RFC 4251). */

/** Each with its length before it. */
export function strings(...values: (Buffer | string)[]): Buffer {
  return Buffer.concat(values.flatMap((value) => [uint32(Buffer.byteLength(value)), Buffer.from(value)]));
}

export function uint32(value: number): Buffer {
  const bytes = Buffer.alloc(4);
  bytes.writeUInt32BE(value);
  return bytes;
}

/** Throws at the end of the data. */
export class Reader {
  #rest: Buffer;

  constructor(data: Buffer) {
    this.#rest = data;
  }

  get rest(): Buffer {
    return this.#rest;
  }

  bytes(count: number): Buffer {
    if (count > this.#rest.length) throw new RangeError('The data ends early');
    const taken = this.#rest.subarray(0, count);
    this.#rest = this.#rest.subarray(count);
    return taken;
  }

  string(): Buffer {
    return this.bytes(this.bytes(4).readUInt32BE());
  }

  text(): string {
    return this.string().toString();
  }
}

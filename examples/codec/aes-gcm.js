// Encrypts payloads with the 32-byte key in PAYLOAD_KEY, in base64. Name this file in SLIPWAY_CODEC.
import { createCipheriv, createDecipheriv, randomBytes } from 'node:crypto';

const encoding = 'binary/aes-256-gcm';
const key = Buffer.from(process.env.PAYLOAD_KEY ?? '', 'base64');
if (key.length !== 32) throw new Error('set PAYLOAD_KEY to the output of `openssl rand -base64 32`');

const base64 = (bytes) => Buffer.from(bytes ?? []).toString('base64');
const mapValues = (object, change) =>
  Object.fromEntries(Object.entries(object ?? {}).map(([name, value]) => [name, change(value)]));

function encrypt({ metadata, data }) {
  const iv = randomBytes(12);
  const cipher = createCipheriv('aes-256-gcm', key, iv);
  const text = JSON.stringify({ metadata: mapValues(metadata, base64), data: base64(data) });
  const sealed = Buffer.concat([cipher.update(text), cipher.final()]);
  return { metadata: { encoding: Buffer.from(encoding), iv, tag: cipher.getAuthTag() }, data: sealed };
}

/** What was stored before the codec came into use passes through. */
function decrypt(payload) {
  if (Buffer.from(payload.metadata?.encoding ?? []).toString() !== encoding) return payload;
  const decipher = createDecipheriv('aes-256-gcm', key, payload.metadata.iv, { authTagLength: 16 });
  decipher.setAuthTag(payload.metadata.tag);
  const { metadata, data } = JSON.parse(Buffer.concat([decipher.update(payload.data), decipher.final()]).toString());
  return { metadata: mapValues(metadata, (text) => Buffer.from(text, 'base64')), data: Buffer.from(data, 'base64') };
}

export const payloadCodecs = [
  {
    encode: async (payloads) => payloads.map(encrypt),
    decode: async (payloads) => payloads.map(decrypt),
  },
];

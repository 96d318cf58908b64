import yaml from 'js-yaml';
import { blocked } from '../api/problem.js';
import { DocumentReader, type Document } from './yaml/documents.js';
import { decodeText } from './yaml/encoding.js';
import { writingSchema } from './yaml/schema.js';

export { readDocuments, type Document, type ReadOptions } from './yaml/documents.js';
export { decodeText } from './yaml/encoding.js';
export { exactJson, LargeInteger } from './yaml/large-integer.js';
export { DOCUMENT_LIMITS, type DocumentLimits } from './yaml/limits.js';

/** The documents of a YAML file, or the objects of a JSON stream. Empty documents are skipped. */
export function parseDocuments(content: Uint8Array | string, fileName: string): Document[] {
  const text = typeof content === 'string' ? content.replace(/^\uFEFF/, '') : decodeText(content, fileName);
  const reader = new DocumentReader(fileName);
  return [...reader.push(text), ...reader.end()];
}

/** The one document of a YAML or JSON file; `undefined` when it has none. */
export function parseYaml(text: string, fileName: string): unknown {
  const [first, second] = parseDocuments(text, fileName);
  if (second !== undefined) {
    throw blocked('InvalidFile', `${fileName}, line ${second.line}: a second document begins, but one is expected`, {
      fix: 'Keep one document in the file.',
    });
  }
  return first?.value;
}

/** YAML that readers of version 1.1 and 1.2 both read back as the same value. */
export function toYaml(value: unknown): string {
  // Through JSON, so that dates become text and undefined fields vanish as they do on the wire.
  const plain: unknown = JSON.parse(JSON.stringify(value) ?? 'null');
  return yaml.dump(plain, { schema: writingSchema, lineWidth: -1, noRefs: true });
}

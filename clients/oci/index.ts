export { OciClient, type OciOptions } from './client.js';
export { digestOf, isDigest } from './digest.js';
export {
  MEDIA_TYPES,
  hostArchitecture,
  selectPlatform,
  type Descriptor,
  type ImageIndex,
  type ImageManifest,
  type Manifest,
} from './manifest.js';
export { canonicalRegistry, formatReference, parseReference, pinReference, type Reference } from './reference.js';
export type { BlobRef } from './repository.js';

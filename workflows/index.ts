export { changed, pause, progress, resume } from './messages.js';

export { syncCatalog } from './catalog.js';

import { createNodeActivities, Downloader, kkInstanceSource } from '../../activities/node/index.js';
import { createDispatcher } from '../../clients/http.js';
import { watchInstances } from '../../starters/watches/node.js';
import type { LifecycleParts, WorkerContext } from '../context.js';

export async function node({ cluster, cache, settings, signal }: WorkerContext): Promise<LifecycleParts> {
  const { kube, stores } = await cluster();
  const dispatcher = createDispatcher({ caFile: settings.caFile });
  return {
    activities: createNodeActivities({
      source: kkInstanceSource(kube, { sshKeyDir: settings.sshKeyDir }),
      downloader: new Downloader(cache, dispatcher),
    }),
    watch: watchInstances({ stores, signal }, kube),
    close: () => dispatcher.destroy(),
  };
}

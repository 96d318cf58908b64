import { ImageResolver } from '../../../activities/pxe/resolver.js';
import { allowedImage, layerUrl, parseLayerUrl, type LayerAddress } from '../../../activities/pxe/urls.js';
import type { PxeSettings } from '../../../api/pxe/index.js';
import type { OciClient } from '../../../clients/oci/index.js';

export interface DefaultUki {
  url(): Promise<string>;
  is(address: LayerAddress): Promise<boolean>;
}

/** The UKI for machines that have no configuration. Its tag is resolved at first use, once in a worker's life. */
export function defaultUki(image: string, oci: OciClient, settings: PxeSettings): DefaultUki {
  const ref = allowedImage(image, settings);
  const resolver = new ImageResolver(oci, { ...settings, modes: ['http'] });
  let found: string | undefined;
  async function url(): Promise<string> {
    const request = {
      revision: 'default',
      image,
      architecture: settings.architecture,
      known: { layers: {} },
      adoptable: {},
    };
    return (found ??= layerUrl('uki', ref, (await resolver.resolve(request)).layers.uki ?? '', settings));
  }
  return {
    url,
    async is({ imageName, digest }) {
      if (imageName !== `${ref.registry}/${ref.repository}`) return false;
      return parseLayerUrl(await url(), settings.imageServerUrl)?.digest === digest;
    },
  };
}

import { waiting } from '../../api/problem.js';
import { bootModes, type BootMode, type Layers, type Role } from '../../api/pxe/index.js';
import { selectPlatform, type Descriptor, type ImageIndex, type ImageManifest } from '../../clients/oci/index.js';

const ironcore = 'application/vnd.ironcore.image';

/** Today's type first, then Garden Linux's and the one that ironcore-image used to write. */
export const layerTypes: Record<Role, string[]> = {
  kernel: [`${ironcore}.kernel`, 'application/io.gardenlinux.kernel', `${ironcore}.vmlinuz.v1alpha1.vmlinuz`],
  initrd: [`${ironcore}.initramfs`, 'application/io.gardenlinux.initrd', `${ironcore}.initramfs.v1alpha1.initramfs`],
  squashfs: [`${ironcore}.squashfs`, 'application/io.gardenlinux.squashfs', `${ironcore}.squashfs.v1alpha1.squashfs`],
  uki: [`${ironcore}.uki`],
};

export function rolesOf(mode: BootMode): Role[] {
  return [...bootModes[mode].required, ...bootModes[mode].optional];
}

export function suffice(layers: Layers, mode: BootMode): boolean {
  return bootModes[mode].required.every((role) => layers[role]);
}

/** Old Garden Linux indexes hold every flavour, and tell the one for PXE by annotations. */
export function chooseEntry(index: ImageIndex, architecture: string, mode: BootMode): Descriptor {
  const flavour = index.manifests.find(
    ({ annotations }) => annotations.cname?.startsWith('metal_pxe') && annotations.architecture === architecture,
  );
  return mode === 'ipxe' && flavour ? flavour : selectPlatform(index, [architecture]);
}

/** The last layer of a role wins. */
export function pickLayers({ layers }: ImageManifest, mode: BootMode, image: string): [Role, Descriptor][] {
  return rolesOf(mode).flatMap((role): [Role, Descriptor][] => {
    const layer = layers.findLast(({ mediaType }) => layerTypes[role].includes(mediaType));
    if (layer) return [[role, layer]];
    if (bootModes[mode].optional.includes(role)) return [];
    throw waiting(role === 'uki' ? 'UkiMissing' : 'LayerMissing', `The image ${image} has no ${role} layer`, {
      fix: `Push it with a layer of the type ${layerTypes[role][0]}, or name another image.`,
    });
  });
}

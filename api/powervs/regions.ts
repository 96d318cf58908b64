const vpcRegionByRegion = new Map([
  ['dal', 'us-south'],
  ['us-south', 'us-south'],
  ['wdc', 'us-east'],
  ['us-east', 'us-east'],
  ['eu-de', 'eu-de'],
  ['lon', 'eu-gb'],
  ['mad', 'eu-es'],
  ['osa', 'jp-osa'],
  ['sao', 'br-sao'],
  ['syd', 'au-syd'],
  ['tor', 'ca-tor'],
  ['mon', 'ca-mon'],
  ['tok', 'jp-tok'],
  ['che', 'in-che'],
  ['in-che', 'in-che'],
]);

export const powerRegions = [...vpcRegionByRegion.keys()];

/** The last has no PowerVS region beside it, but may be named as `vpcRegion`. */
export const vpcRegions = [...new Set(vpcRegionByRegion.values()), 'in-mum'];

export function vpcRegionOf(region: string): string | undefined {
  return vpcRegionByRegion.get(region);
}

/** `dal10` lies in `dal`, and `eu-de-1` in `eu-de`. It is also the first label of the zone's API host. */
export function regionOfZone(zone: string): string {
  return zone.replace(/-?\d{1,3}$/, '');
}

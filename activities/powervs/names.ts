/** What the installer calls a cluster's things. */
export interface Names {
  vpc: string;
  publicBalancer: string;
  internalBalancer: string;
  workspace: string;
  image: string;
  bootstrap: string;
  bootstrapRule: string;
  key: string;
}

export function namesOf({ infraID, vpcName }: { infraID: string; vpcName?: string }): Names {
  return {
    vpc: vpcName ?? `vpc-${infraID}`,
    publicBalancer: `${infraID}-loadbalancer`,
    internalBalancer: `${infraID}-loadbalancer-int`,
    workspace: `${infraID}-power-iaas`,
    image: `rhcos-${infraID}`,
    bootstrap: `${infraID}-bootstrap`,
    bootstrapRule: `slipway-${infraID}-bootstrap`,
    key: `${infraID}-key`,
  };
}

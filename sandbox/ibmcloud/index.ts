export { createGuestsNamespace, reportInfrastructure, reportMachines } from './provider.js';
export { addInstance, addZone, seedCluster, type ClusterSeed, type SeededCluster } from './seed.js';
export { IbmCloudSimulator, type Fault, type FaultKind } from './simulator.js';

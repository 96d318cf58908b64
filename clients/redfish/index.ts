export { parseBmcAddress, type BmcAddress } from './address.js';
export { RedfishService, type ServiceOptions } from './service.js';
export { findSystem, type ComputerSystem, type NetworkBoot, type PowerState, type Reset } from './system.js';
export { readFingerprint, type Trust } from './transport.js';

export { readBmcLogin, type Bmc, type BmcLogin, type PowerOperation, type PowerRecord } from './bmc.js';
export {
  identifyMachine,
  powerCycle,
  powerOff,
  powerOn,
  readPower,
  type MachineFacts,
  type PowerRequest,
} from './operations.js';

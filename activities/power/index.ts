export { readBmcLogin, type Bmc, type BmcLogin } from './bmc.js';
export {
  checkSwitch,
  identifyMachine,
  powerCycle,
  powerOff,
  powerOn,
  readPower,
  type MachineFacts,
  type PowerRequest,
} from './operations.js';

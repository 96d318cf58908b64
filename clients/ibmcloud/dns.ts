/** What IBM's public DNS (CIS) and its private DNS (DNS Services) have in common. An instance is named by its CRN. */
export interface DnsClient {
  zones(instanceCRN: string): Promise<Zone[]>;
  /** The records of exactly this full name, of any type. */
  records(zone: ZoneRef, name: string): Promise<DnsRecord[]>;
  createCname(zone: ZoneRef, cname: Cname): Promise<void>;
  updateCname(zone: ZoneRef, id: string, cname: Cname): Promise<void>;
  deleteRecord(zone: ZoneRef, record: DnsRecord): Promise<void>;
}

export interface ZoneRef {
  instanceCRN: string;
  id: string;
}

export interface Zone {
  id: string;
  name: string;
  state: string;
  usable: boolean;
}

export interface Cname {
  name: string;
  target: string;
}

export interface DnsRecord extends Cname {
  id: string;
  type: string;
}

/** DNS names are compared in this form. */
export function plainName(name: string): string {
  return name.toLowerCase().replace(/\.$/, '');
}

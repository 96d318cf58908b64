/** An answer other than the content. Its text goes to the caller, who has not logged in. */
export class Refusal extends Error {
  readonly status: number;

  constructor(status: number, message: string) {
    super(message);
    this.status = status;
  }
}

/** For anything that may pass. iPXE and Ignition both try again after a 503, and give up on a 404. */
export function notYet(message: string): Refusal {
  return new Refusal(503, message);
}

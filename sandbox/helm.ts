import { delimiter, dirname } from 'node:path';
import { messageOf } from '../api/problem.js';
import { helmVersion } from '../clients/helm/index.js';
import { findProgram, type Progress } from './programs.js';

/** A PATH with a helm that slipway can use. Only a Site's charts need one, so a stack starts even if none can be had. */
export async function pathWithHelm({ onProgress }: Progress): Promise<string> {
  const { PATH = '' } = process.env;
  if (await helmVersion().catch(() => undefined)) return PATH;
  try {
    return [dirname(await findProgram('helm', { onProgress, cachedOnly: true })), PATH].join(delimiter);
  } catch (error) {
    onProgress?.(`Going on without helm, so a Site's charts will wait. ${messageOf(error)}`);
    return PATH;
  }
}

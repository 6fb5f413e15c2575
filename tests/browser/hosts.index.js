import * as api from "../../pkg/esm/index.js";
import { serveTour } from "./hosts.guest.js";

serveTour(api);

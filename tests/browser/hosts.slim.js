import * as api from "../../pkg/esm/slim.js";
import { serveTour } from "./hosts.guest.js";

serveTour(api);

"""Exports SmolLM2-135M-Instruct for where its published ONNX files cannot be downloaded.

    pip install "optimum-onnx[onnxruntime]" onnx_ir accelerate
    python benches/chat/export.py FOLDER

FOLDER gets the layout of a repository for transformers.js, with the dtypes fp32, q4 and q8.
"""

import json
import sys
from pathlib import Path

import onnx
from onnxruntime.quantization import QuantType, quantize_dynamic
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
from optimum.exporters.onnx import main_export

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"

folder = Path(sys.argv[1])
main_export(MODEL, folder, task="text-generation-with-past", dtype="fp32", do_validation=False)
graphs = folder / "onnx"
graphs.mkdir(exist_ok=True)
full = (folder / "model.onnx").replace(graphs / "model.onnx")

# A browser's transformers.js reads the chat template from the tokenizer's configuration.
settings = folder / "tokenizer_config.json"
template = (folder / "chat_template.jinja").read_text()
settings.write_text(json.dumps({**json.loads(settings.read_text()), "chat_template": template}))

quantizer = MatMulNBitsQuantizer(onnx.load(full), block_size=32, is_symmetric=True)
quantizer.process()
onnx.save(quantizer.model.model, graphs / "model_q4.onnx")
quantize_dynamic(full, graphs / "model_quantized.onnx", weight_type=QuantType.QInt8)

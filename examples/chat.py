"""Answers a question with a model of onnxruntime-genai. It does not mention Pumice: run it under `pumice exec`."""

import json
import sys

import onnxruntime_genai as og

folder, question = sys.argv[1:]
model = og.Model(folder)
tokenizer = og.Tokenizer(model)
prompt = tokenizer.apply_chat_template(json.dumps([{"role": "user", "content": question}]), add_generation_prompt=True)

parameters = og.GeneratorParams(model)
parameters.set_search_options(max_length=1024)
generator = og.Generator(model, parameters)
generator.append_tokens(tokenizer.encode(prompt))
stream = tokenizer.create_stream()
while not generator.is_done():
    generator.generate_next_token()
    print(stream.decode(generator.get_next_tokens()[0]), end="", flush=True)
print()

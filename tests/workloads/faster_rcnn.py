"""torchvision's Faster R-CNN: lists of targets, a dict of losses, ops outside ATen, and shapes that follow the data."""

import torch
from common import CLASSES, as_tensor, print_digest, scene, seed_everything
from torchvision.models.detection import FasterRCNN
from torchvision.models.detection.backbone_utils import resnet_fpn_backbone


class Scenes(torch.utils.data.Dataset):
    def __len__(self):
        return 8

    def __getitem__(self, index):
        picture, boxes, labels = scene(index, 96, 96 + 16 * (index % 3))
        return as_tensor(picture), {"boxes": torch.tensor(boxes).float(), "labels": torch.tensor(labels) + 1}


def main():
    seed_everything()
    backbone = resnet_fpn_backbone(
        backbone_name="resnet18", weights=None, norm_layer=torch.nn.BatchNorm2d, trainable_layers=5
    )
    few_proposals = {"rpn_post_nms_top_n_train": 64, "rpn_post_nms_top_n_test": 32, "box_batch_size_per_image": 16}
    model = FasterRCNN(backbone, len(CLASSES) + 1, min_size=96, max_size=128, **few_proposals)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.005, momentum=0.9, weight_decay=5e-4)
    loader = torch.utils.data.DataLoader(Scenes(), 2, shuffle=True, collate_fn=lambda batch: tuple(zip(*batch)))
    for images, targets in loader:
        losses = model(images, targets)
        optimizer.zero_grad()
        sum(losses.values()).backward()
        optimizer.step()

    model.eval()
    with torch.no_grad():
        (found,) = model([Scenes()[0][0]])
    print_digest([*model.state_dict().values(), *found.values()])


if __name__ == "__main__":
    main()
